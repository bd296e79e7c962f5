"""The two ways in which an input can be cut, each with recipes that a worker can follow to get a part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_mifs import backends
from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.base import Backend
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.options import Options

# A function that loads the part, or a future for the part itself.
Recipe = Any


def loaded(recipe: Recipe) -> Any:
    return recipe() if callable(recipe) else recipe


def blank_rows(rows: int) -> Dataset:
    """Stands in for a matrix where only its length matters."""
    return Dataset(np.broadcast_to(0, (rows, 1)))


@dataclass(frozen=True)
class Wide:
    """A table or a dense matrix, which is cut into blocks of columns so that bins stay exact."""

    widths: Array  # the bytes that a row of each column takes once it is loaded
    rows: int | None  # if known before reading
    recipe: Callable[[slice], Recipe]  # for a Dataset, container or Source with these columns
    target: Recipe  # for data with all the rows, and with the target's column if `y` names one
    y: Any
    names: Sequence[str] | None = None  # of a matrix's features, if it has any
    is_matrix: bool = False

    @property
    def bytes(self) -> int:
        return int(self.widths.sum() * (self.rows or 0))


@dataclass(frozen=True)
class Tall:
    """A sparse matrix, which is cut into shards of rows whose counts add."""

    shards: Sequence[tuple[str, Recipe, int]]  # each one's name, recipe for a Source, and rough bytes
    y: Any
    whole_target: Recipe = None  # for the target's column, typed over all files together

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
