"""Some features, chosen, with what it takes to find and bin them in new data."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.binning.fitted import FeatureBins
from gpu_mifs.options import feature_count
from gpu_mifs.packing.packed import Fit
from gpu_mifs.stats.scoring import Findings

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Kept:
    """The part of a selection that is costly to make, and is made when it is first read."""

    table: "pa.Table"
    bins: list[FeatureBins]
    dates: dict[str, tuple[str, str]]  # feature: its column and part


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Features from `Scores.keep`, `gm.select` or `gm.load`.

    Attributes:
        indices: the features' indices, best or first picked first.
        options: the options in effect.
        backend: the name of the back end that computed the scores.
        rows_left_out: rows that the scores do not rest on.
        input_kind: how features are found in new data: "matrix", "table", "ids" or "text".
        input_features: the number of features that these were chosen from.
        family_threshold: as in `Scores`, where these were kept from a permutation test in this process.
    """

    indices: Array
    options: dict[str, Any]
    backend: str
    rows_left_out: int
    input_kind: str
    input_features: int
    _make: Callable[[], Kept] = field(repr=False)
    family_threshold: float | None = None

    @classmethod
    def of(
        cls, fit: Fit, found: Findings, indices: Array, shown: Sequence[str], steps: Mapping[str, Array],
        options: dict[str, Any], backend: str,
    ) -> "Selection":  # fmt: skip
        make = partial(_kept, fit, found, indices, shown, steps)
        source = fit.rows_left_out, fit.schema.kind, len(fit.schema.names)
        return cls(indices, options, backend, *source, make, found.get("family_threshold"))

    @cached_property
    def kept(self) -> Kept:
        return self._make()

    @property
    def table(self) -> "pa.Table":
        """An Arrow table with a row for each feature, in the order of `indices`."""
        return self.kept.table

    @property
    def names(self) -> list[str]:
        return self.table["feature"].to_pylist()

    def __len__(self) -> int:
        return len(self.indices)

    def keep(self, k: int | str) -> "Selection":
        """The first `k` of these features, or "all". A greedy run to `k` would have picked the same."""
        count = len(self) if (k := feature_count(k, "all")) == "all" else min(int(k), len(self))
        options = self.options | ({"k": count} if count < len(self) else {})
        return replace(
            self, indices=self.indices[:count], options=options, _make=partial(_first, self, count)
        )

    def transform(self, X: Any, *, codes: bool = False, **reading: Any) -> Any:
        """The kept features of `X`, in its own kind of container and in the order of `indices`.

        A table's columns are matched by name, and a matrix's by position. Documents give a sparse matrix.
        With `codes`, the values are replaced by their fitted bins, and a level that the fit never
        met by -1. If `X` is a path, `reading` may hold options for a CSV file.
        """
        from gpu_mifs.results.transform import transform

        return transform(self, X, codes, reading)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON that `gm.load` reads. The file appears whole or not at all."""
        from gpu_mifs.results.saved import save

        save(self, path)

    def plot(self, *, ax: Any = None) -> Any:
        """Draws the steps of a greedy run, or else the kept scores, and returns the Matplotlib axes."""
        from gpu_mifs.results import plots

        return plots.plot_selection(self, ax)

    @property
    def title(self) -> str:
        """One line that says what was chosen."""
        from gpu_mifs.results.display import measure_name

        method = f"{self.options['method']} on " if "method" in self.options else ""
        return f"{len(self):,} of {self.input_features:,} features by {method}{measure_name(self.options)}"

    def __repr__(self) -> str:
        from gpu_mifs.results.display import as_text

        return as_text(self.title, self.table)

    def _repr_html_(self) -> str:
        from gpu_mifs.results.display import as_html

        return as_html(self.title, self.table)


def _first(selection: Selection, count: int) -> Kept:
    kept, names = selection.kept, set(selection.names[:count])
    dates = {name: date for name, date in kept.dates.items() if name in names}
    return Kept(kept.table.slice(0, count), kept.bins[:count], dates)


def _kept(
    fit: Fit, found: Findings, indices: Array, shown: Sequence[str], steps: Mapping[str, Array]
) -> Kept:
    from gpu_mifs.results.table import feature_table

    table, dates = feature_table(fit, found, indices, shown, steps), fit.schema.dates
    kept_dates = (
        {name: dates[name] for name in table["feature"].to_pylist() if name in dates} if dates else {}
    )
    return Kept(table, fit.bins.take(indices).describe(), kept_dates)
