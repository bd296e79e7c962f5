"""Puts the mock's parts in place around the import of CuPy."""

import importlib.util
from pathlib import Path

from . import driver, runtime


def mocked_cupy_spec():
    """CuPy's own import spec, with the runtime and the driver replaced. None if CuPy is not installed."""
    spec = importlib.util.find_spec("cupy")
    if spec is None:
        return None
    packages = Path(spec.origin).parents[1]
    runtime.install(next(packages.glob("cupy_backends/cuda/api/runtime.*.so")))
    driver.install()
    import_cupy = spec.loader.exec_module

    def import_and_finish(cupy):
        import_cupy(cupy)
        from . import checked, libraries

        libraries.install()
        checked.install()

    spec.loader.exec_module = import_and_finish
    return spec
