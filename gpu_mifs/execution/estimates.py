"""About how much work a job is, which decides where `backend="auto"` runs it."""

import numpy as np

from gpu_mifs._helpers.arrays import is_sparse
from gpu_mifs.backends import Work
from gpu_mifs.execution.jobs import Job
from gpu_mifs.inputs.source import Source
from gpu_mifs.packing.group import FeatureGroup
from gpu_mifs.stats.permutations import PILOT

# What NumPy takes for one value, in nanoseconds on two cores.
BYTES, NUMBERS, TABLE, MDL = 2, 12, 25, 400
PRESENCE, COUNTS, FRACTIONS = 6, 10, 50  # of a sparse matrix
DENSE_SHUFFLE, SPARSE_SHUFFLE = 1.5, 8
FEATURE = 300  # for its bins and its table, in every pass
STEP = 1_000_000  # the least for the picks that count as one pass
PAIR_ROW = 0.04  # for a pair of features, in one row
ROWS_PER_PAIR_TABLE = 4000  # that are counted in the time that its table is reduced
BYTES_PER_FILE_VALUE = 16
SURE_PASSES = 3  # of a greedy run, before most candidates may have fallen asleep


def of_source(source: Source, job: Job) -> Work:
    """For packing data that has been read, and answering the job."""
    features, options = source.features, job.options
    if options.bins_see_classes:
        each = MDL
    elif is_sparse(features):
        sample = getattr(features, "data", None)
        has_fractions = (
            isinstance(sample, np.ndarray)
            and sample.dtype.kind == "f"
            and (np.modf(sample[:100])[0] != 0).any()
        )
        each = PRESENCE if options.bins == "presence" else FRACTIONS if has_fractions else COUNTS
    else:
        each = TABLE if isinstance(features, list) else BYTES if features.dtype.itemsize == 1 else NUMBERS
    shape = source.rows, len(source.schema.names)
    return _work(source.values, each * (1 + (source.weights is not None)), shape, is_sparse(features), job)


def of_packed(group: FeatureGroup, job: Job) -> Work:
    values = sum(block.values for block in group.blocks)
    are_sparse = values < group.shape[0] * group.shape[1]
    return _work(values, PRESENCE if are_sparse else BYTES, group.shape, are_sparse, job)


def of_size(size: float, job: Job) -> Work:
    """For data that would take about `size` bytes if it were read whole."""
    return _work(size / BYTES_PER_FILE_VALUE, TABLE, (0, 0), False, job)


def _work(values: float, first_pass: float, shape: tuple[int, int], are_sparse: bool, job: Job) -> Work:
    """A greedy run counts at its least, since it says what to expect once it has taken a step."""
    (rows, features), shuffles = shape, job.options.permutations and job.options.permutations + PILOT
    pairs = job.takes_pairs * features**2 * (rows + ROWS_PER_PAIR_TABLE) * PAIR_ROW
    shuffling = shuffles * values * (SPARSE_SHUFFLE if are_sparse else DENSE_SHUFFLE)
    steps = job.selects * (
        min(job.passes - 1, SURE_PASSES) * values * BYTES + min(job.passes, features) * STEP
    )
    nanoseconds = values * first_pass + FEATURE * features * (1 + shuffles) + shuffling + pairs + steps
    return Work(values + (FEATURE * features + pairs / job.passes) / BYTES, job.passes, nanoseconds / 1e9)
