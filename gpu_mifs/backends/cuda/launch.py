"""Loads and launches kernels. CuPy checks no argument, so each is checked here against the C++ signature."""

import re
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import ArrayModule, on_device
from gpu_mifs.errors import BackendError

OPTIONS = ("--std=c++17",)
DTYPES = {
    "u8": np.uint8, "u16": np.uint16, "u32": np.uint32, "u64": np.uint64,
    "int": np.int32, "i64": np.int64, "float": np.float32, "double": np.float64,
}  # fmt: skip
TEMPLATE_TYPES = {
    "Value": ("u8", "int", "i64", "u64", "float", "double"),
    "Code": ("u8", "u16", "int"),
    "Cell": ("u8", "int"),
    "Index": ("int", "i64"),
    "Small": ("u8", "u16"),
    "Word": ("u8", "u16", "u32", "u64"),
}
NULL = np.uint64(0)
_TYPE_NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
_KERNEL = re.compile(
    r"(?:template <([^>]*)>\s*)?__global__ void (?:__launch_bounds__\(.*\)\n)?(\w+)\(([^)]*)\)"
)


class Signature(NamedTuple):
    source: str
    template: tuple[str, ...]
    parameters: tuple[tuple[str, bool], ...]  # each one's type, and whether it is a pointer

    def instance(self, name: str, types: dict[str, str]) -> str:
        return (
            f"{name}<{', '.join(types.get(own, TEMPLATE_TYPES[own][0]) for own in self.template)}>"
            if self.template
            else name
        )


@cache
def signatures() -> dict[str, Signature]:
    package = Path(__file__).parents[2]
    # A wheel holds the kernels inside the package; a checkout, beside it.
    folder = package / "_kernels" if (package / "_kernels").is_dir() else package.parent / "kernels"
    found = {}
    for path in sorted(folder.glob("*.cu")):
        # Joined as text, because the key of CuPy's cache ignores included files.
        parts = folder / "common.cuh", path
        source = "".join(f'#line 1 "{part.name}"\n{part.read_text(encoding="utf-8")}' for part in parts)
        for template, name, parameters in _KERNEL.findall(source):
            types = re.findall(r"(?:const )?(\w+)(\*?) (?:__restrict__ )?\w+\s*(?:,|$)", parameters)
            names = tuple(re.findall(r"class (\w+)", template))
            found[name] = Signature(source, names, tuple((kind, bool(star)) for kind, star in types))
    return found


class Launcher:
    """Compiles a template instance when it is first launched, with the others of its file and its types."""

    def __init__(self, xp: ArrayModule) -> None:
        self.xp = xp
        self.compiled: dict[str, Any] = {}
        self._modules: dict[str, Any] = {}  # by the instances in them
        self.launches = Counter[str]()  # by kernel

    def __call__(
        self, name: str, grid: tuple[int, ...], threads: int, *arguments: Any, shared: int = 0
    ) -> None:
        """`shared` is in bytes. Scalars are converted, and arrays decide the template's types.

        None is a null pointer. A template type that no array decides is the first that it may be.
        """
        signature, types, passed = signatures()[name], dict[str, str](), []
        current = self.xp.cuda.runtime.getDevice()
        for place, ((kind, is_pointer), argument) in enumerate(
            zip(signature.parameters, arguments, strict=True)
        ):
            if not is_pointer:
                passed.append(DTYPES[kind](argument))
                continue
            if argument is None:
                passed.append(NULL)
                continue
            if not on_device(argument) or not argument.flags.c_contiguous:
                raise TypeError(f"argument {place} of {name} is not a contiguous device array")
            if (holder := argument.device.id) != current:  # an illegal address would end all use of CUDA
                raise BackendError(
                    f"the data is on GPU {holder}, but the current one is GPU {current}; "
                    f"make the call inside `with cupy.cuda.Device({holder}):`"
                )
            given = _TYPE_NAMES.get(argument.dtype) or str(argument.dtype)
            if given not in TEMPLATE_TYPES.get(kind, (kind,)) or types.setdefault(kind, given) != given:
                raise TypeError(f"argument {place} of {name} holds {given}, which is not its {kind}")
            passed.append(argument)
        if not all(grid):  # CuPy would launch one block
            return
        instance = signature.instance(name, types)
        if instance not in self.compiled:
            self.compiled[instance] = self._module_with(name, types).get_function(instance)
        self.launches[name] += 1
        self.compiled[instance](tuple(map(int, grid)), (threads,), tuple(passed), shared_mem=int(shared))

    def _module_with(self, name: str, types: dict[str, str]) -> Any:
        """Starting the compiler costs more than a small kernel, so a job's kernels go together."""
        signature = signatures()[name]
        if (instance := signature.instance(name, types)) not in self._modules:
            neighbours = [
                own.instance(other, types)
                for other, own in signatures().items()
                if own.source == signature.source
            ]
            module = self.xp.RawModule(code=signature.source, options=OPTIONS, name_expressions=neighbours)
            self._modules = dict.fromkeys(neighbours, module) | self._modules
        return self._modules[instance]
