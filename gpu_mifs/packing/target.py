"""From a target to class codes."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, module_of, offsets_of, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.fitted import Cuts
from gpu_mifs.binning.rules import fit_cuts
from gpu_mifs.binning.spec import Spec, parse_spec
from gpu_mifs.binning.statistics import Columns, Runs
from gpu_mifs.binning.weights import Weights, unit_of
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.options import Options

SURELY_CLASSES = 20  # distinct whole numbers
MOST_FRACTIONAL_CLASSES, ROWS_OF_A_CLASS = 1000, 5  # for codes such as 400.1


class Target(NamedTuple):
    codes: Array  # of the kept rows
    labels: list[Any]
    kept: Array | None  # a mask on the host, if any row is left out
    pointers: Array | None = None  # where rows have several labels, `codes` is ragged, and on the host
    absent: int = 0  # rows that have no target
    weights: Weights | None = None  # of the kept rows, on the host

    @property
    def rows(self) -> int:
        return len(self.codes) if self.pointers is None else len(self.pointers) - 1

    @property
    def weighting(self) -> dict[str, str]:
        """What a result's options say about the weights, if there are any."""
        return {"weights": "relative" if self.weights.is_relative else "whole"} if self.weights else {}

    def only(self, kept: Array) -> "Target":
        """Returns the target without the rows of the input that are not `kept`."""
        own = kept if self.kept is None else kept[self.kept]
        fewer = self._replace(kept=kept, weights=self.weights and self.weights.only(own))
        if self.pointers is None:
            return fewer._replace(codes=to_host(self.codes)[own])
        lengths = np.diff(self.pointers)
        return fewer._replace(codes=self.codes[np.repeat(own, lengths)], pointers=offsets_of(lengths[own]))


def encode_target(
    backend: Backend, target: Any, weights: Array | None, rows: int, options: Options
) -> Target:
    """Encodes a target, or its absence. A row without a target, or with the weight 0, is left out."""
    if target is None:
        if options.bins_see_classes:
            raise OptionError(
                "bins='mdl' cuts by the classes, and there is no target; pass y, or use another rule"
            )
        if weights is None:
            return Target(np.zeros(rows, np.int32), [None], None)
        one_class = encode_target(backend, np.zeros(rows), weights, rows, options.changed(target_bins="auto"))
        return one_class._replace(labels=[None])
    if weights is None:
        encoded = _encoded(backend, target, None, options)
        return encoded._replace(absent=rows - encoded.rows)
    if not (counts := weights > 0).all():
        kept, target = counts.copy(), _in_rows(target, counts)
        encoded = encode_target(backend, target, weights[counts], len(target), options)
        kept[counts] = True if encoded.kept is None else encoded.kept
        return encoded._replace(kept=kept)
    encoded = _encoded(backend, target, own := Weights.of(weights), options)
    return encoded._replace(
        absent=rows - encoded.rows, weights=own if encoded.kept is None else own.only(encoded.kept)
    )


def _in_rows(target: Any, kept: Array) -> Any:
    if not hasattr(target, "chunks"):
        return target[module_of(target).asarray(kept)]
    from gpu_mifs._helpers.arrow import to_arrow
    from gpu_mifs.inputs.columns import plain_column

    return (target if target.type.num_fields else plain_column(target, "the target")).filter(to_arrow(kept))


def _encoded(backend: Backend, target: Any, weights: Weights | None, options: Options) -> Target:
    missing, target_bins = None, options.target_bins
    if hasattr(target, "chunks"):
        from gpu_mifs._helpers.arrow import null_mask
        from gpu_mifs.inputs.columns import Column, days_of, is_date, plain_column
        from gpu_mifs.packing.label_sets import as_label_lists, encode_lists

        if (lists := as_label_lists(target, options.label_separator)) is not None:
            known = _known(null_mask(lists))
            codes, labels, pointers = encode_lists(lists.drop_null())
            if len(labels) == 1:  # it is there or not, which is two classes
                return Target(np.diff(pointers).astype(np.int32), [f"not {labels[0]}", labels[0]], known)
            return Target(codes, labels, known, pointers)
        column = Column("the target", plain_column(target, "the target"))
        if not column.is_number:
            return _categories(
                backend, days_of(column.data) if is_date(column.data.type) else column.data, weights, options
            )
        target, missing = column.numbers()
    if target.dtype.kind == "f":
        missing = to_host(target != target)
    known = _known(missing)
    values = backend.load_columns(target[:, None], slice(0, 1))[0]
    values = values if known is None else values[backend.xp.asarray(known)]
    weights = weights if weights is None or known is None else weights.only(known)
    plain = Columns.of_matrix(values[None])
    columns = plain._replace(weights=weights and backend.upload(weights.units))
    total, unit = weights.total if weights else len(values), unit_of(weights)
    statistics, spec = backend.statistics(columns), parse_spec(target_bins).for_target(total / unit)
    if target_bins == "auto" or target.dtype == bool:
        statistics = statistics.distinct(None)
        # Whether numbers are classes shows in how often they repeat, which relative weights do not change.
        repeats = backend.statistics(plain).distinct(None) if weights and weights.is_relative else statistics
        spec = Spec("categorical") if _are_classes(repeats) else spec
    cuts = fit_cuts(statistics, spec, total, unit)
    codes = backend.xp.empty(len(values), np.int32)
    backend.encode(columns, cuts, np.zeros(1, np.int64), codes, np.zeros(1, np.int64))
    labels = _labels(cuts)
    return Target(codes, list(map(bool, labels)) if target.dtype == bool else labels, known)


def _known(missing: Array | None) -> Array | None:
    if missing is None or not missing.any():
        return None
    if missing.all():
        raise InputError("the target is missing in every row; check that it is the right column")
    return ~missing


def _are_classes(runs: Runs) -> bool:
    if runs.values.dtype.kind == "f" and (runs.values != np.floor(runs.values)).any():
        # Amounts have rare values, at least in their tails.
        are_frequent = np.count_nonzero(runs.counts < ROWS_OF_A_CLASS) * 20 <= len(runs.values)
        return bool(are_frequent and len(runs.values) <= MOST_FRACTIONAL_CLASSES)
    distinct, alone = len(runs.values), np.count_nonzero(runs.counts == 1)
    if distinct > SURELY_CLASSES and 10 * alone > distinct:
        raise InputError(
            f"the target has {distinct:,} distinct whole numbers, {alone:,} of them in just one row, so it "
            "could be "
            "classes or an amount; say which with target_bins='categorical' or target_bins='quantile:10'"
        )
    return True


def _labels(cuts: Cuts) -> list[Any]:
    bins = cuts.describe(0)
    if bins.values is not None:
        return [int(value) for value in bins.values] if all(map(_is_whole, bins.values)) else bins.values
    if bins.cuts is None:
        return ["zero", "not zero"]
    edges = [-np.inf, *bins.cuts, np.inf]
    short = [f"{edge:.6g}" for edge in edges]
    return [f"({low}, {high}]" for low, high in pairwise(short if len(set(short)) == len(short) else edges)]


def _is_whole(value: float) -> bool:
    return isinstance(value, int) or (value.is_integer() and abs(value) < 2**53)


def _categories(backend: Backend, column: Any, weights: Weights | None, options: Options) -> Target:
    """Categories are classes under any `target_bins`, as they keep their levels under any `bins`."""
    from gpu_mifs.binning.categories import fit_categories
    from gpu_mifs.inputs.columns import categories

    level_map, codes = fit_categories(categories(column), pool_rare=False)
    repeats = np.bincount(codes, weights.units if weights and not weights.is_relative else None)
    if 10 * np.count_nonzero(repeats == 1) > level_map.missing_code > SURELY_CLASSES:
        from gpu_mifs.inputs.cells.frames import as_amounts

        if (amounts := as_amounts(column, options.csv)) is not None and options.target_bins != "categorical":
            return _encoded(backend, amounts, weights, options)
    known = _known(codes == level_map.missing_code if level_map.missing_rows else None)
    return Target(
        backend.upload(codes if known is None else codes[known]), level_map.values.to_pylist(), known
    )
