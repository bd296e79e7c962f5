"""What a back end supplies: order statistics, encoding, counting and reducing.

Steps that plain array calls do well enough have a default here, written against `xp`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import (
    Array,
    ArrayModule,
    ranges,
    to_host,
    value_dtype,
)
from gpu_mifs._helpers.memory import free_host_bytes
from gpu_mifs.binning.fitted import Cuts
from gpu_mifs.binning.statistics import Columns, Extent, Ranked, Runs, SortedMatrix, Statistics, by_sorting
from gpu_mifs.binning.supervised import Ordered, Splits, best_splits
from gpu_mifs.counting.batch import Batch
from gpu_mifs.counting.class_gains import NO_PICK, ClassGains
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.counting.layouts import Compressed, DenseCodes, SparseCodes
from gpu_mifs.counting.norms import Norms
from gpu_mifs.counting.pair_tables import ByRow, Margins, PairTerms
from gpu_mifs.counting.steps import Closeness, Leaders, Standing, Triple, Update, lowest_leader
from gpu_mifs.counting.tables import Tables
from gpu_mifs.counting.terms import Terms

LEAST_PAIR_CELLS = 2**14
MOST_TALLIED = 64  # distinct values; past that, sorting is faster


class IndexCheck(NamedTuple):
    in_range: bool
    no_repeats: bool  # False may also mean that it was not cheap to tell
    pointers_fit: bool = True  # the host checks those of its own matrices beforehand
    whole: tuple[Array, Array] | None = None  # see `survey`


class Backend(ABC):
    name: str
    xp: ArrayModule = np
    threads = 1
    table_bytes = 2**26  # of the tables in one batch
    batch_bytes = 2**24  # of the values that are binned at once
    batch_codes = 2**31  # that one call counts, so that Ctrl-C is soon heard
    codes_per_call = 2**22  # counted in the time that a few calls take by themselves
    transposing_bytes = 20  # for each entry of a sparse matrix, at the peak of transposing and encoding it
    prunes_gains = True  # whether dropping the gains that have reached 0 repays
    fuses_steps = False  # whether it has `absorb`
    row_alignment = 1  # columns of dense codes are padded to a multiple of this
    most_plane_levels = 0  # features with no more levels are counted faster as bit planes
    pair_cells = 2**20  # in one tile of pairs
    # What a pair of words, a pair of listed entries and a reduced cell take on one thread, on AMD Zen 4.
    pair_nanoseconds = (2.5, 25.0, 8.0)

    def __init__(self) -> None:
        self._terms: dict[int, Terms] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _loaded_with, (self.asked_for_as, self.threads, self.table_bytes, self.batch_bytes)

    @property
    def asked_for_as(self) -> str:
        """The name under which `backends.load` gives a back end like this."""
        return self.name

    def start_job(self, expected_seconds: float) -> None:
        """Hears how long NumPy would take over the next call on packed data."""
        return

    def expect(self, seconds: float) -> None:
        """Hears how much longer this job will take at its pace so far."""
        return

    def within(self, budget: int) -> "Backend":
        """Returns this back end with batches small enough for a job that has `budget` bytes in all."""
        return self.with_batches(
            min(self.table_bytes, budget // 64), min(self.batch_bytes, budget // (32 * self.threads))
        )

    def with_batches(self, table_bytes: int, batch_bytes: int) -> "Backend":
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, table_bytes=table_bytes, batch_bytes=batch_bytes)
        other.pair_cells = min(self.pair_cells, max(table_bytes // 4, LEAST_PAIR_CELLS))
        return other

    def free_bytes(self) -> int:
        """Of the memory that codes are kept in."""
        return free_host_bytes()

    def describe(self) -> str:
        return f"{self.threads} thread{'s' * (self.threads > 1)}"

    def kernels_run(self) -> dict[str, bool]:
        """Each of this back end's kernels, and whether this process has run it."""
        return {}

    def terms(self, rows: int) -> Terms:
        bits = rows.bit_length()
        if bits not in self._terms:
            self._terms[bits] = Terms.below(self.xp, bits)
        return self._terms[bits]

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterable[Result]:
        """Independent pieces of host work, in order."""
        return map(function, items)

    def upload(self, array: Array) -> Array:
        """`array` where this back end can read it, without a copy if it is there already."""
        return to_host(array)

    # Binning

    def staged(self, matrix: Array) -> Array:
        """A dense matrix where its columns are read fastest from."""
        return matrix

    def can_borrow(self, matrix: Array) -> bool:
        """Whether a matrix of rows by features can serve as dense codes where it lies."""
        return isinstance(matrix, np.ndarray) and matrix.flags.f_contiguous

    def load_columns(self, matrix: Array, batch: slice, out: Array | None = None) -> Array:
        """Some columns of a matrix as C-contiguous features by rows, in a type that kernels read."""
        columns = self.upload(matrix[:, batch]).T
        if out is None:
            return self.xp.ascontiguousarray(columns, dtype=value_dtype(columns.dtype))
        out[:, : len(matrix)] = columns
        return out

    def statistics(self, columns: Columns) -> Statistics:
        return Unsorted(self, columns)

    @abstractmethod
    def extent(self, columns: Columns) -> Extent: ...

    def tally(self, columns: Columns, limit: int, with_fractions: int) -> Runs | None:
        """As `Statistics.distinct`, without sorting; None where that is not possible."""
        return None

    def count_integers(self, columns: Columns, shifts: Array, size: int) -> Array:
        """Counts, on the host, how often value + its feature's shift is each number below `size`.

        The features are equally long and lie end to end.
        """
        xp, keys = self.xp, columns.as_matrix().astype(np.int64)  # type: ignore[union-attr]
        keys += xp.asarray(shifts)[:, None]
        weights = None if columns.weights is None else xp.tile(columns.weights, len(keys))
        return to_host(xp.bincount(keys.reshape(-1), weights, size))

    def select(self, columns: Columns, ranks: Array) -> Ranked | None:
        """As `Statistics.at`, without sorting; None where that is not possible."""
        return None

    def sort(self, columns: Columns) -> Runs | SortedMatrix:
        """Answers what `tally` and `select` could not."""
        return by_sorting(self.xp, columns)

    def best_splits(self, ordered: Ordered, starts: Array, stops: Array, terms: Terms) -> Splits:
        """As `supervised.best_splits`."""
        return best_splits(self.xp, ordered, starts, stops, terms)

    def take_rows(self, codes: Array, rows: Array, out: Array) -> None:
        """Copies some rows of dense codes, which are features by rows, to the start of each line of `out`."""
        out[:, : len(rows)] = codes.take(rows, axis=1)

    @abstractmethod
    def encode(self, columns: Columns, cuts: Cuts, which: Array, out: Array, out_starts: Array) -> None:
        """Writes the codes of the columns `which` to the flat `out`, each at its `out_starts`."""

    # Sparse matrices

    @abstractmethod
    def check_indices(self, matrix: Compressed, size: int) -> IndexCheck: ...

    def survey(self, matrix: Compressed, size: int, as_counts: bool) -> IndexCheck:
        """As `check_indices`. With `as_counts`, it may find `whole_codes` for bytes on the way."""
        return self.check_indices(matrix, size)

    def count_presence(self, matrix: Compressed, size: int, classes: Contexts) -> Array | None:
        """Checks a CSR matrix and counts its entries, as classes by columns, in one pass.

        Returns None where that is no faster, where `check_indices` would object, or if a value is 0 or NaN.
        """
        return None

    @abstractmethod
    def transpose(self, matrix: Compressed, size: int) -> Compressed:
        """CSC from CSR, or the reverse. `size` is the number of lines of the result."""

    def transpose_some(self, matrix: Compressed, wanted: Array) -> Compressed | None:
        """As `transpose`, for just the indices in a mask on the host. None where that is no faster."""
        few = self.only_indices(matrix, wanted)
        return few and self.transpose(few, len(wanted))

    def by_column(self, layout: SparseCodes) -> Compressed:
        """Returns the codes as CSC, which the layout then keeps."""
        if layout.by_column is None:
            layout.by_column = self.transpose(self.by_row(layout), layout.columns)
        return layout.by_column

    def by_row(self, layout: SparseCodes) -> Compressed:
        """Returns the codes as CSR, which the layout then keeps."""
        if layout.by_row is None:
            layout.by_row = self.transpose(self.by_column(layout), layout.rows)
        if layout.owed_recoding:
            self.recode(layout.by_row, *layout.owed_recoding)
            layout.owed_recoding = None
        return layout.by_row

    def copy_runs(
        self, source: Array, starts: Array, lengths: Array, out: Array, out_starts: Array, add: int
    ) -> None:
        """Copies runs of an array to their places in `out`, and adds `add` to each value."""
        places, run = ranges(starts, lengths, self.xp)
        out[places + (out_starts - starts)[run]] = source[places] + add if add else source[places]

    def only_indices(self, matrix: Compressed, wanted: Array) -> Compressed | None:
        """The entries whose index is in a mask; None where finding them is no faster than transposing."""
        return None

    @abstractmethod
    def whole_codes(self, matrix: Compressed, columns: int, dtype: Any) -> tuple[Array, Array] | None:
        """A CSR matrix's values as codes of `dtype` and each column's largest (1 at least), if all fit."""

    @abstractmethod
    def recode(self, matrix: Compressed, lookup: Array, offsets: Array) -> None:
        """Replaces each code of a CSR matrix by lookup[offsets[column] + code]."""

    # Counting and reducing

    def make_planes(
        self, block: Batch[DenseCodes], classes: Contexts | None
    ) -> tuple[Array, Array | None] | None:
        """Returns a bit plane for each slot and the order of the rows in them, or None without planes."""
        return None

    @abstractmethod
    def count_dense(self, block: Batch[DenseCodes], contexts: Contexts) -> Array:
        """Returns the int32 counts of a batch, as contexts by cells by slots."""

    def likely_levels(self, layout: DenseCodes) -> int | None:
        """Guesses, from a few rows, a number that all bytes are under. None where a look at all is cheap."""
        return None

    def count_if_within(self, block: Batch[DenseCodes], classes: Contexts) -> Array | None:
        """Counts bytes into `likely_levels`, as classes by slots. Returns None if one lies beyond them."""
        raise NotImplementedError("only a back end that guesses levels is asked to count within them")

    @abstractmethod
    def count_sparse(self, block: Batch[SparseCodes], contexts: Contexts) -> Array:
        """As `count_dense`. Where the contexts cover only some rows, only those are read."""

    def _zero_counts(self, block: Batch[Any], contexts: Contexts) -> Array:
        return self.xp.zeros((len(contexts), contexts.size, block.slot_count), np.int32)

    @abstractmethod
    def term_sums(self, tables: Tables, terms: Terms) -> tuple[Array, Array]: ...

    @abstractmethod
    def norms(self, tables: Tables, order: float, side: str) -> Norms: ...

    @abstractmethod
    def merged_slots(self, counts: Array, target: Array, slots: int) -> Array:
        """Adds each column of `counts` into its `target` among `slots`, unless that is -1."""

    @abstractmethod
    def top_classes(
        self, counts: Array, terms: Terms, slot_rows: Array, class_logs: Array
    ) -> tuple[Array, Array]:
        """For each slot of `counts` (classes by slots), the class with the most evidence, and its rows."""

    # Greedy steps. On a GPU each is one launch.

    def laid_out(self, classes: Contexts) -> Contexts:
        """Returns the classes, ready to be counted against."""
        return classes

    def given(self, classes: Contexts, condition: Codes) -> Contexts:
        """As `classes.given`."""
        return classes.given(condition)

    def count_moved(self, block: Batch[SparseCodes], contexts: Contexts, parent_counts: Array) -> Array:
        """As `count_sparse` in all rows, from the parent's counts and those of the rows that are `held`."""
        counts = self.count_sparse(block, contexts)
        contexts.add_other_rows(counts[0], parent_counts)
        return counts

    def absorb(
        self,
        tables: Tables,
        features: Array,
        standing: Standing,
        update: Update | None,
        terms: Terms,
        pick: int,
    ) -> None:
        """Reduces the tables and applies `update` in one go. Without one, it lowers the gains by class."""
        raise NotImplementedError("only a back end that `fuses_steps` absorbs tables")

    def weighted_sums(self, gains: ClassGains) -> Array:
        return gains.weighted_sums(self.xp)

    def leaders(self, standing: Standing, reference: float, only: int | None = None) -> Leaders:
        """Finds the open candidates that tie with the best, or describes `only` one feature."""
        value, relevance, weight, closed = standing[:4]
        own = slice(None) if only is None else slice(only, only + 1)
        criterion = value[own] if relevance is None else relevance[own] - value[own] * weight
        criterion = criterion + closed if only is None else criterion
        best = float(criterion.max())
        places = np.flatnonzero(criterion >= lowest_leader(best, reference))
        features = places + (only or 0)
        return Leaders(best, features, criterion[places], value[features])

    def closeness(self, standing: Standing, feature: int) -> Closeness:
        rival, partner = (
            int(own.picks[feature]) if own else NO_PICK for own in (standing.rivals, standing.partners)
        )
        if (gains := standing.by_class) is None:
            return Closeness(rival, partner, None, None)
        own = slice(gains.starts[feature], gains.stops[feature])
        by_class, rivals = np.zeros(len(gains.weights)), np.zeros(len(gains.weights), np.int32)
        by_class[gains.classes[own]], rivals[gains.classes[own]] = gains.gains[own], gains.rivals[own]
        return Closeness(rival, partner, by_class, rivals)

    def can_wait(self, classes: Contexts, triple: Triple) -> bool:
        """Whether `count_triples` takes this table. It is faster on many at once."""
        return False

    def count_triples(self, classes: Contexts, triples: Sequence[Triple]) -> list[Array]:
        """Returns each table, flat and on the host."""
        raise NotImplementedError("only tables that can wait are counted together")

    # Pairs of features. counting/pair_tables.py has the layout.

    @abstractmethod
    def count_plane_pairs(self, left: Array, right: Array, class_words: Array) -> Array:
        """Counts a tile from planes, which are words by slots. Each class has a range in `class_words`."""

    @abstractmethod
    def count_listed_pairs(
        self, cells: Array, rows: Array, right: ByRow, shape: tuple[int, int, int]
    ) -> Array:
        """Counts a tile from each left entry's row and cell, which is slot * classes + class."""

    @abstractmethod
    def pair_terms(self, counts: Array, left: Margins, right: Margins, terms: PairTerms) -> Array:
        """Returns each pair's sum of `terms` over its whole table, level 0 included, as left by right."""

    # Allowing for chance

    @abstractmethod
    def expected_terms(self, a: Array, b: Array, n: Array) -> Array:
        """As `expectation.expected_terms`."""

    @abstractmethod
    def lower_gains(self, tables: Tables, gains: ClassGains, terms: Terms, pick: int) -> Array:
        """As `Tables.lower_gains`."""


def _loaded_with(name: str, threads: int, table_bytes: int, batch_bytes: int) -> Backend:
    """Unpickles a back end. It is loaded anew, since each process has its own threads and GPU."""
    return import_module("gpu_mifs.backends").load(name, threads).with_batches(table_bytes, batch_bytes)


@dataclass(frozen=True)
class Unsorted:
    """Order statistics from a back end's kernels, or by sorting where they ask too much of those."""

    backend: Backend
    columns: Columns

    @cached_property
    def extent(self) -> Extent:
        return self.backend.extent(self.columns)

    @cached_property
    def _sorted(self) -> Runs | SortedMatrix:
        return self._counted(slice(None)) or self.backend.sort(self.columns)

    def _counted(self, features: Array | slice) -> Runs | None:
        columns = self.columns.take(features)
        if columns.values.dtype.kind not in "iu" or columns.rows is not None:
            return None
        ends = (end[features] for end in (self.extent.lowest, self.extent.highest))
        return Runs.by_counting(self.backend.count_integers, columns, *ends)

    def distinct(self, limit: int | None, with_fractions: int | None = None) -> Runs:
        most = MOST_TALLIED if limit is None else limit
        runs = self.backend.tally(self.columns, most, with_fractions or most)
        if runs is None or (limit is None and not runs.lengths.any()):
            return self._sorted.distinct(limit)
        if limit is None and len(others := np.flatnonzero(runs.lengths == 0)):
            theirs = self._counted(others) or self.backend.sort(self.columns.take(others))
            return runs.filled_in(others, theirs.distinct(None))
        return runs

    def at(self, features: Array, ranks: Array) -> Ranked:
        found = self.backend.select(self.columns.take(features), ranks) if len(features) else None
        return self._sorted.at(features, ranks) if found is None else found
