"""What a selection holds: some features, and all that it takes to find and bin them in new data."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.binning.fitted import FeatureBins
from gpu_mifs.inputs.schema import Origin, Schema
from gpu_mifs.inputs.traits import TOKENS, ColumnForm, Traits
from gpu_mifs.options import feature_count
from gpu_mifs.packing.group import Fit
from gpu_mifs.results.resampled import Resampled
from gpu_mifs.stats.findings import Findings

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Kept:
    """The part of a selection that is costly to make, and is made when it is first read."""

    table: "pa.Table"
    bins: list[FeatureBins]
    origins: dict[str, Origin]  # of the features that are not themselves columns
    traits: Traits  # how the columns that they come from were read


@dataclass(frozen=True, eq=False, repr=False)
class SelectionRecord:
    """The data of a `Selection`, which describes the attributes."""

    indices: Array
    options: dict[str, Any]
    backend: str
    rows_left_out: int
    input_kind: str
    input_features: int
    _make: Callable[[], Kept] = field(repr=False)
    family_threshold: float | None = None
    resampled: Resampled | None = None

    @classmethod
    def of(
        cls, fit: Fit, found: Findings, indices: Array, steps: Mapping[str, Array],
        options: dict[str, Any], backend: str, family_threshold: float | None = None,
        resampled: Resampled | None = None,
    ) -> Self:  # fmt: skip
        make = partial(_kept, fit, found, indices, steps, options)
        source = fit.rows_left_out, fit.schema.kind, len(fit.schema.names)
        return cls(indices, options, backend, *source, make, family_threshold, resampled)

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

    @property
    def sources(self) -> list[str]:
        """The column that each feature comes from."""
        return [origin.column if (origin := self.kept.origins.get(name)) else name for name in self.names]

    @property
    def stability(self) -> float | None:
        """After `resamples`: 1 if every half-sample picked alike, and about 0 for random picks."""
        return self.resampled.stability if self.resampled else None

    @property
    def frequencies(self) -> "pa.Table | None":
        """After `resamples`: an Arrow table of every feature that was ever picked, by falling frequency."""
        return self.resampled and self.resampled.table(self.indices, self.names)

    def __len__(self) -> int:
        return len(self.indices)

    def keep(self, k: int | str) -> Self:
        """The first `k` of these features, or "all". A greedy run to `k` would have picked the same."""
        count = len(self) if (k := feature_count(k, "all")) == "all" else min(int(k), len(self))
        options = self.options | ({"k": count} if count < len(self) else {})
        resampled = self.resampled.first(count) if self.resampled and count < len(self) else self.resampled
        make = partial(_first, self, count, resampled)
        return replace(self, indices=self.indices[:count], options=options, _make=make, resampled=resampled)

    def part(self, features: Array, columns: Array, width: int, kind: str) -> Self:
        """Returns some of these features, for new data of this `kind` that has just `width` columns.

        `columns` says where each feature lies in it. A table's are still found by name, if they have one.
        """
        kind = self.input_kind if kind == "table" else "matrix"
        make = partial(_some, self, features, kind != "matrix")
        return replace(self, indices=columns, input_kind=kind, input_features=width, _make=make)


def _first(selection: SelectionRecord, count: int, resampled: Resampled | None) -> Kept:
    from gpu_mifs._helpers.arrow import to_arrow

    kept = _some(selection, np.arange(count))
    if resampled is None:
        return kept
    place, shares = (
        kept.table.column_names.index("frequency"),
        resampled.frequency_of(selection.indices[:count]),
    )
    return replace(kept, table=kept.table.set_column(place, "frequency", to_arrow(shares)))


def _some(selection: SelectionRecord, features: Array, by_name: bool = True) -> Kept:
    from gpu_mifs._helpers.arrow import to_arrow

    kept = selection.kept
    table = kept.table.take(to_arrow(features))
    origins = {name: kept.origins[name] for name in table["feature"].to_pylist() if name in kept.origins}
    # A date cannot be had from a matrix, which the origin is kept to say.
    origins = {name: origin for name, origin in origins.items() if by_name or origin.kind == "date"}
    return Kept(table, [kept.bins[feature] for feature in features.tolist()], origins, kept.traits)


def _kept(
    fit: Fit, found: Findings, indices: Array, steps: Mapping[str, Array], options: dict[str, Any]
) -> Kept:
    from gpu_mifs.results.table import feature_table

    table, schema = feature_table(fit, found, indices, steps, options), fit.schema
    named = zip(indices.tolist(), table["feature"].to_pylist(), strict=True)
    origins = {name: schema.origin(feature, name) for feature, name in named}
    sources = {origin.column if origin else name for name, origin in origins.items()}
    derived = {name: origin for name, origin in origins.items() if origin}
    return Kept(table, fit.bins.take(indices).describe(), derived, _traits_of(schema, sources))


def _traits_of(schema: Schema, columns: set[str]) -> Traits:
    """Returns what it takes to read these columns again."""
    traits, types = schema.traits, {name: str(schema.types[name]) for name in columns if name in schema.types}
    types |= {own.column: f"vector[{own.features}]" for own in schema.expansions if own.kind == "vectors"}
    forms = {name: traits.forms.get(name, ColumnForm())._replace(type=types[name]) for name in sorted(types)}
    forms |= {own.column: TOKENS for own in schema.expansions if traits.forms.get(own.column) == TOKENS}
    return Traits(traits.encoding, traits.decimal_marks, traits.decimal, forms)


def vector_width(traits: Traits, column: str) -> int:
    """Returns the size that a column's vectors had, or 0 if it had none."""
    found = re.fullmatch(r"vector\[([0-9]{1,10})\]", traits.forms.get(column, ColumnForm()).type or "")
    return int(found[1]) if found else 0
