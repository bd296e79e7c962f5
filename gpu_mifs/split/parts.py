"""The two ways in which an input can be cut, each with recipes that a worker can follow to get a part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gpu_mifs import backends
from gpu_mifs.arrays import Array
from gpu_mifs.backends.base import Backend
from gpu_mifs.options import Options

# A function that loads the part, or a future for the part itself.
Recipe = Any


def loaded(recipe: Recipe) -> Any:
    return recipe() if callable(recipe) else recipe


@dataclass(frozen=True)
class Wide:
    """A table or a dense matrix, which is cut into blocks of columns so that bins stay exact."""

    widths: Array  # the bytes that a row of each column takes once it is loaded
    rows: int | None  # if known before reading
    recipe: Callable[[slice], Recipe]  # for a Dataset, container or Source with these columns
    target: Recipe  # for a pair: data with the target's column or any other, and `y` for it
    names: Sequence[str] | None = None  # of a matrix's features, if it has any
    is_matrix: bool = False

    @property
    def bytes(self) -> int:
        return int(self.widths.sum() * (self.rows or 0))


@dataclass(frozen=True)
class Tall:
    """A sparse matrix, which is cut into shards of rows whose counts add."""

    shards: Sequence[
        tuple[str, Recipe, int]
    ]  # each one's name, a recipe for a Source or matrix, and about its bytes
    y: Any

    @property
    def bytes(self) -> int:
        return sum(size for _, _, size in self.shards)


@dataclass(frozen=True)
class Work:
    """What every task of a job is told."""

    options: Options  # whose `backend` is a back end itself in a local job
    budget: int  # bytes for one task
    outlives_call: bool = False

    def backend(self) -> Backend:
        # A worker is there for large jobs, so it takes its GPU if it has one.
        chosen = backends.choose(self.options.backend, self.options.threads, 2**50, 2, False)
        return chosen.within(self.budget)
