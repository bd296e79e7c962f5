"""`info`: versions, and the back ends that work here."""

import platform
from importlib import metadata

from gpu_mifs import __version__, backends
from gpu_mifs.errors import BackendError

_PACKAGES = (
    "numpy",
    "scipy",
    "numba",
    "pyarrow",
    "cupy-cuda12x",
    "cupy-cuda13x",
    "cupy",
    "scikit-learn",
    "matplotlib",
    "distributed",
)


def print_versions() -> None:
    print(
        f"gpu_mifs {__version__}, Python {platform.python_version()}, {platform.system()} "
        f"{platform.machine()}"
    )
    print(", ".join(f"{name} {version}" for name in _PACKAGES if (version := _version(name))))


def info() -> None:
    print_versions()
    for name in backends.NAMES:
        try:
            print(f"{name:6} works: {backends.load(name).describe()}")
        except BackendError as error:
            print(f"{name:6} {error}")


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
