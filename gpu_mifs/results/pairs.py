"""The result of a search of pairs."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.errors import counted
from gpu_mifs.packing.group import Fit
from gpu_mifs.pairs.search import FoundPairs
from gpu_mifs.results.tabular import Tabular
from gpu_mifs.stats.findings import Findings

if TYPE_CHECKING:
    import pyarrow as pa


class Pairs(Tabular):
    """The best pairs of features, from `gm.score_pairs`.

    Attributes:
        indices: the two features of each pair, best first, as an array of pairs by 2.
        values: each pair's score, in bits.
        p_family: each pair's p-value, which allows for all pairs that were searched.
        searched: how many those were.
        options, backend, rows_left_out: as in `Scores`.
    """

    def __init__(
        self,
        fit: Fit,
        found: FoundPairs,
        singles: Findings,
        p_family: Array,
        searched: int,
        options: dict[str, Any],
        backend: str,
    ) -> None:
        self.indices, self.values, self.p_family = (
            np.stack([found.first, found.second], axis=1),
            found.score,
            p_family,
        )
        self.searched, self.options, self.backend, self.rows_left_out = (
            searched,
            options,
            backend,
            fit.rows_left_out,
        )
        self._names, self._singles = fit.schema.names, singles.score[self.indices]

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def table(self) -> "pa.Table":
        """An Arrow table with a row for each pair, best first."""
        import pyarrow as pa

        from gpu_mifs._helpers.arrow import text_to_arrow, to_arrow
        from gpu_mifs.results.table import names_at

        names = [text_to_arrow(names_at(self._names, own)) for own in self.indices.T]
        joint = self.values + self._singles.sum(axis=1) * (self.options["by"] == "synergy")
        numbers = map(to_arrow, (self.values, joint, *self._singles.T, self.p_family))
        columns = ["first", "second", "score", "joint", "first_score", "second_score", "p_family"]
        return pa.Table.from_arrays([*names, *numbers], columns)

    @property
    def _measure(self) -> str:
        return "synergy" if self.options["by"] == "synergy" else "joint information"

    @property
    def title(self) -> str:
        """One line that says what was searched."""
        searched = counted(self.searched, "pair")
        return f"{len(self):,} of {searched} by {self._measure} less chance, in bits ({self.backend})"

    def plot(self, *, k: int | str = 20, ax: Any = None) -> Any:
        """Draws the `k` best pairs beside what their features tell alone, and returns the Matplotlib axes."""
        from gpu_mifs.results.plots import plot_pairs

        return plot_pairs(self.table, self.searched, self._measure, k, ax)
