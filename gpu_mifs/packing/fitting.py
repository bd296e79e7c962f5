"""Fits cuts to a batch of features, with the weights and the classes of their rows."""

import numpy as np

from gpu_mifs._helpers.arrays import Array, offsets_of, ragged_sums, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.fitted import Cuts, Rule
from gpu_mifs.binning.rules import fit_cuts
from gpu_mifs.binning.spec import MDL, Spec
from gpu_mifs.binning.statistics import Columns, WithZeros
from gpu_mifs.binning.supervised import Splits, in_order, supervised_cuts
from gpu_mifs.counting.contexts import Contexts


def fit_columns(
    backend: Backend, columns: Columns, spec: Spec, classes: Contexts, has_zeros: bool = False
) -> Cuts:
    """Fits `spec` to each feature. The rows that one does not list are missing, unless it `has_zeros`."""
    xp, columns = backend.xp, columns._replace(weights=classes.units)
    statistics = backend.statistics(columns)
    if has_zeros:
        statistics = WithZeros(statistics, classes.total - _listed_weight(backend, columns))
    if spec != MDL:
        return fit_cuts(statistics, spec, classes.total, classes.unit)
    ordered, offsets = in_order(xp, columns, classes.cells[0], classes.host_totals, has_zeros)

    def splits_of(starts: Array, stops: Array) -> Splits:
        return backend.best_splits(ordered, starts, stops, backend.terms(classes.total))

    cuts, (known, _, _, highest) = (
        supervised_cuts(xp, ordered, offsets, classes.unit, splits_of),
        statistics.extent,
    )
    return Cuts(*cuts, np.full(len(known), Rule.MDL, np.uint8), known * 0, highest, classes.total - known)


def _listed_weight(backend: Backend, columns: Columns) -> Array:
    if columns.weights is None:
        return columns.lengths
    xp = backend.xp
    weights = columns.weights[columns.listed(xp)[1]]
    return to_host(ragged_sums(weights, xp.asarray(offsets_of(columns.lengths)), xp))
