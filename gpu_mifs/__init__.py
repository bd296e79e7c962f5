"""Find the features that carry information about a class.

>>> import gpu_mifs as gm
>>> gm.score([[0, 1], [0, 2], [1, 1], [1, 2]], ["a", "a", "b", "b"], measure="mi").values
array([1., 0.])
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpu_mifs.errors import BackendError, InputError, MifsError, MifsWarning, OptionError

if TYPE_CHECKING:
    from gpu_mifs.api import pack, pairwise, score, score_classes, score_pairs, score_tables, select
    from gpu_mifs.execution.packed import Packed
    from gpu_mifs.results.pairs import Pairs
    from gpu_mifs.results.plots import plot_classes
    from gpu_mifs.results.scores import Scores
    from gpu_mifs.results.selection import Selection, load

__version__ = "0.1.0"
__all__ = [
    "BackendError", "InputError", "MifsError", "MifsWarning", "OptionError", "Packed", "Pairs", "Scores",
    "Selection", "load", "pack", "pairwise", "plot_classes", "score", "score_classes", "score_pairs",
    "score_tables", "select",
]  # fmt: skip

_HOMES = {
    "Packed": "execution.packed",
    "Pairs": "results.pairs",
    "Scores": "results.scores",
    "Selection": "results.selection",
    "plot_classes": "results.plots",
    "load": "results.selection",
}


def __getattr__(name: str) -> Any:
    """Imports a public name when it is first used, which keeps `import gpu_mifs` instant."""
    if name not in __all__:
        raise AttributeError(f"module 'gpu_mifs' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"gpu_mifs.{_HOMES.get(name, 'api')}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
