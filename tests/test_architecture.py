"""Imports flow one way, and heavy libraries load only when they are used."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "gpu_mifs"
# A part may import from itself and from earlier lines.
LAYERS = [
    "errors",
    "_helpers",
    "binning",
    "counting",
    "backends",
    "inputs.delimited.options",
    "options",
    "inputs",
    "packing",
    "stats",
    "selection",
    "pairs",
    "results",
    "execution",
    "api",
    "sklearn cli",
    "__init__ __main__",
]
LAYER_OF = {part: number for number, line in enumerate(LAYERS) for part in line.split()}


def part_of(module):
    return module if module in LAYER_OF else module.partition(".")[0]


def imported_when_running(node):
    """Imports for annotations only do not count."""
    if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test):
        return
    if isinstance(node, ast.ImportFrom) and node.module == "gpu_mifs":
        yield from (name.name for name in node.names if name.name != "__version__")
    elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("gpu_mifs."):
        yield node.module.removeprefix("gpu_mifs.")
    for child in ast.iter_child_nodes(node):
        yield from imported_when_running(child)


def test_imports_flow_one_way():
    backwards = []
    for path in PACKAGE.rglob("*.py"):
        own = part_of(".".join(path.relative_to(PACKAGE).with_suffix("").parts))
        for other in map(part_of, imported_when_running(ast.parse(path.read_text("utf-8")))):
            if other != own and LAYER_OF[other] >= LAYER_OF[own]:
                backwards.append(f"{path.relative_to(PACKAGE)} imports {other}")
    assert backwards == []


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, and those for annotations, count too."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    del paths["gpu_mifs"]  # which only names the others
    imports = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                module = f"{node.module}.{alias.name}"
                imports[name].add(module if module in paths else node.module)
    assert set(graphlib.TopologicalSorter(imports).static_order()) >= set(paths)


@pytest.mark.parametrize(
    ("code", "unloaded"),
    [
        ("import gpu_mifs", "numpy scipy numba pyarrow"),
        ("import gpu_mifs as gm; gm.score([[0], [1]], [0, 1]).values", "scipy numba pyarrow cupy psutil"),
        (
            "import gpu_mifs as gm; print(gm.select([[0], [1]], [0, 1]))",
            "numba pandas distributed matplotlib",
        ),
    ],
)
def test_a_small_job_loads_only_what_it_needs(code, unloaded):
    listing = f"{code}; import sys; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", listing], cwd=PACKAGE.parent, capture_output=True, text=True, check=True
    )
    assert set(unloaded.split()) & set(done.stdout.split()) == set()


def test_it_works_where_numba_does_not():
    code = """
import sys; sys.modules["numba"] = None
import gpu_mifs as gm
from gpu_mifs import backends
backends.NUMPY_PER_VALUE = 1e9  # as if the job were huge
assert gm.score([[0], [1]], [0, 1]).backend == "numpy"
gm.score([[0], [1]], [0, 1], backend="numba")
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent, capture_output=True, text=True)
    assert "BackendError: Numba cannot be used" in done.stderr.splitlines()[-1]
