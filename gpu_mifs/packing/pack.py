"""Chooses the rows, encodes the target, and packs the features in the layout that suits them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, is_sparse
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.spec import parse_spec
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.label_contexts import LabelContexts
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.source import Source
from gpu_mifs.options import PACKING, Options
from gpu_mifs.packing.dense import missing_in_matrix, pack_matrix
from gpu_mifs.packing.group import FeatureGroup, Fit
from gpu_mifs.packing.pieces import join_pieces
from gpu_mifs.packing.sparse import may_be_counts, pack_sparse
from gpu_mifs.packing.sparse_input import CleanMatrix
from gpu_mifs.packing.specs import PRESENCE, Specs
from gpu_mifs.packing.target import Target, encode_target


def pack_source(
    backend: Backend, source: Source, options: Options, *, borrow: bool, target: Target | None = None
) -> FeatureGroup:
    """Fits bins to the features of `source`, and encodes them.

    With `borrow` the result may read the source's memory, so it must not outlive the call that made it.
    One group among several is given the `target`, whose rows were chosen over all groups.
    """
    features, spec = source.features, parse_spec(options.bins)
    drops_incomplete = target is None and options.missing == "complete"
    target = target or encode_target(backend, source.target, source.weights, source.rows, options)
    classes = classes_of(backend, target)
    if is_sparse(features):
        is_plain = classes.size > 1 and not (classes.weights or classes.overlaps or options.given)
        counts_presence = spec == PRESENCE and is_plain and target.kept is None
        features = CleanMatrix.of(
            backend, features, may_be_counts(spec), classes if counts_presence else None
        )
    if drops_incomplete:
        target = in_complete_rows(target, *missing_in(backend, features), source.schema.names)
        classes = classes_of(backend, target)
    specs = Specs.resolve(source, options, classes)
    rows = None if target.kept is None else np.flatnonzero(target.kept)
    if isinstance(features, CleanMatrix):
        blocks, bins = pack_sparse(
            features if rows is None else features.take_rows(rows), specs, classes, borrow
        )
    elif isinstance(features, list):
        from gpu_mifs.packing.table import pack_table

        blocks, bins = join_pieces(backend, classes, pack_table(backend, features, rows, specs, classes))
    else:
        blocks, bins = join_pieces(
            backend, classes, pack_matrix(backend, features, rows, specs, classes, borrow)
        )
    if options.missing == "pairwise":
        missing = bins.gather("missing")
        for block in blocks:
            block.hidden_rows = missing[block.features]
    fit = Fit(
        source.schema,
        bins,
        target.labels,
        source.rows - classes.rows,
        options.effective(PACKING) | target.weighting,
        target.absent,
        classes.overlaps,
        classes.unit,
    )
    return FeatureGroup(backend, blocks, classes, fit)


def classes_of(backend: Backend, target: Target) -> Contexts:
    weights = target.weights and target.weights.moved(backend.upload)
    if weights and weights.total == target.rows:  # all are 1, which the faster counts can take
        weights = None
    if target.pointers is not None:
        return LabelContexts.of_lists(
            backend.upload(target.codes), backend.upload(target.pointers), len(target.labels), weights
        )
    return backend.laid_out(Contexts.of(backend.upload(target.codes), len(target.labels), weights))


def missing_in(backend: Backend, features: Any) -> tuple[Array, Array]:
    """Whether each row lacks a value, and how many each feature lacks."""
    if isinstance(features, CleanMatrix):
        return features.missing()
    if isinstance(features, list):
        from gpu_mifs.packing.table import missing_in_table

        return missing_in_table(features)
    return missing_in_matrix(backend, features)


def in_complete_rows(target: Target, incomplete: Array, lacking: Array, names: Sequence[str]) -> Target:
    """Returns the target without the `incomplete` rows. `lacking` and `names` are for the refusal of none."""
    if not incomplete.any():
        return target
    kept = ~incomplete if target.kept is None else target.kept & ~incomplete
    if not kept.any():
        emptiest = [
            feature for feature in np.argsort(-lacking, kind="stable")[:3].tolist() if lacking[feature]
        ]
        listing = ", ".join(f"{names[feature]!r} (missing in {lacking[feature]:,})" for feature in emptiest)
        raise InputError(
            f"missing='complete' leaves none of the {len(kept):,} rows; the emptiest columns are {listing}; "
            "drop them, or use missing='level'"
        )
    return target.only(kept)
