"""Puts the mock's parts in place around the import of CuPy."""

import importlib.util

from . import driver, runtime


def mocked_cupy_spec():
    """CuPy's own import spec, with the runtime and the driver replaced. None if CuPy is not installed."""
    spec = importlib.util.find_spec("cupy")
    if spec is None:
        return None
    from cuda.bindings import cydriver, cyruntime  # CuPy calls CUDA through these

    runtime.install(cyruntime)
    driver.install(cydriver)
    import_cupy = spec.loader.exec_module

    def import_and_finish(cupy):
        import_cupy(cupy)
        from . import checked, libraries

        libraries.install()
        checked.install()

    spec.loader.exec_module = import_and_finish
    return spec
