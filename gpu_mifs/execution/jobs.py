"""What each public call asks of packed data, and what can be known about it before the data is read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs._helpers.memory import require_room
from gpu_mifs.binning.fitted import Rule
from gpu_mifs.errors import OptionError, counted, warn
from gpu_mifs.execution.packed import Packed
from gpu_mifs.execution.pair_search import search_pairs
from gpu_mifs.execution.selecting import likely_picks, picks_of_half_samples, run_greedily
from gpu_mifs.inputs.names import find_features
from gpu_mifs.inputs.schema import with_date_parts
from gpu_mifs.options import CLASSES, SCORING, SELECTING, Options
from gpu_mifs.pairs.matrix import information_matrix, shared_information
from gpu_mifs.results.pairs import Pairs
from gpu_mifs.results.resampled import Resampled
from gpu_mifs.results.scores import Scores
from gpu_mifs.results.selection import Selection
from gpu_mifs.selection.criteria import CRITERIA, check_method_for_labels
from gpu_mifs.selection.greedy import eligible_features, named_features
from gpu_mifs.stats.findings import Findings

PASSES_OVER_PACKED = 20  # what `backend="auto"` assumes that a caller of `pack` will ask for
MOSTLY_PURE = 0.9
BYTES_PER_KEPT_PAIR = 256
BYTES_PER_CLASS_SCORE = 80  # the findings about one feature and one class


@dataclass(frozen=True)
class Job(ABC):
    options: Options

    needs_target = True
    outlives_call = False  # if it does, the codes may not borrow the caller's memory
    selects = False

    @property
    def passes(self) -> float:
        """About how often the codes will be read; 1 if just once."""
        return PASSES_OVER_PACKED

    @property
    def takes_pairs(self) -> bool:
        """If it does, its work grows with the square of the features, and it holds their planes or lists."""
        return False

    def reserve(self, features: int, classes: int) -> int:
        """Returns the bytes of a result that is far larger than a score, or refuses one too large."""
        return 0

    @abstractmethod
    def answer(self, packed: Packed) -> Any: ...


class Packing(Job):
    outlives_call = True

    def answer(self, packed: Packed) -> Packed:
        return packed


@dataclass(frozen=True)
class Scoring(Job):
    chance_in_tables: bool = False

    @property
    def passes(self) -> float:
        return 1 + self.options.permutations / 4 + bool(self.options.given) / 2

    def answer(self, packed: Packed) -> Scores:
        options, threshold = self.options, None
        if options.permutations and "weights" in packed.options:
            raise OptionError(
                "permutations do not go with weights, since unequal rows cannot trade their classes; "
                "leave one out, or use select, whose gained allows for weights"
            )
        packed, given = _controlled(packed, options)
        found = packed.score(options, self.chance_in_tables).without(given)
        if options.permutations:
            p_values, threshold = packed.test(found, options)
            found = found._replace(p_values=p_values)
        return Scores(
            packed.fit,
            found,
            options.effective(SCORING) | packed.options | _strata(packed, given),
            packed.backend_name,
            threshold,
            given,
        )


@dataclass(frozen=True)
class ClassScoring(Job):
    needs_words: bool  # because a direction was asked for

    @property
    def passes(self) -> float:
        return 1

    def reserve(self, features: int, classes: int) -> int:
        needed = BYTES_PER_CLASS_SCORE * classes * features
        what = f"the scores of {features:,} features for each of {classes:,} classes"
        require_room(
            needed, self.options.memory_limit, what, "use score, whose top_class names each word's class"
        )
        return needed

    def answer(self, packed: Packed) -> dict[Any, Scores]:
        self.reserve(*packed.size[1:])
        by_class, fit = packed.score_each_class(self.options), packed.fit
        if self.needs_words and next(iter(by_class.values())).words is None:
            raise OptionError(
                "direction ranks words, and dense features are words only under bins='presence'; "
                "add that, or leave direction out"
            )
        effective = self.options.effective((*SCORING, CLASSES)) | fit.options
        return {
            fit.labels[code]: Scores(fit, found, effective, packed.backend_name)
            for code, found in by_class.items()
        }


@dataclass(frozen=True)
class Selecting(Job):
    k: int | str
    selects = True

    @property
    def passes(self) -> float:
        one_run = 1.5 + (self.options.method != "mim") * likely_picks(self.k) / 2
        return one_run * (1 + self.options.resamples / 2)

    @property
    def takes_pairs(self) -> bool:
        return self.options.pairs

    def answer(self, packed: Packed) -> tuple[Selection, Scores]:
        """Returns the picks, and every feature's relevance."""
        options, k, fit = self.options, self.k, packed.fit
        if fit.has_several_labels:
            check_method_for_labels(options.method)
        packed, given = _controlled(packed, options)
        include, exclude = named_features(
            fit.schema, k if isinstance(k, int) else len(fit.schema.names), given, options
        )
        found = packed.score(options).without(given)
        eligible = eligible_features(found, include, exclude, fit.schema.names)
        steps, gained = run_greedily(
            packed, found, eligible, include, k, not options.bins_see_classes, options
        )
        candidates = int(np.count_nonzero(eligible))
        if k and (doubt := _doubt(len(steps), candidates, found, packed.class_rows.sum(axis=0), options)):
            warn(doubt)

        indices = np.array([step.feature for step in steps], np.int64)
        columns = {"score": np.array([step.criterion for step in steps]), "relevance": found.score[indices]}
        if CRITERIA[options.method].weight:
            columns["redundancy"] = np.array([step.redundancy for step in steps])
        columns["tied"] = np.array([step.tied for step in steps], np.int64)
        if gained is not None:
            columns["gained"] = gained
        resampled = None
        if options.resamples:  # half the rows would bear out fewer picks, so `auto` does not count again
            picks = picks_of_half_samples(
                packed, eligible, include, len(steps) if k == "auto" else k, options
            )
            resampled = Resampled.of(picks, fit.schema.names, candidates)
            columns["frequency"] = resampled.frequency_of(indices)
        effective, backend = (
            options.effective(SELECTING) | fit.options | _strata(packed, given),
            packed.backend_name,
        )
        selection = Selection.of(fit, found, indices, columns, effective | {"k": k}, backend, None, resampled)
        return selection, Scores(fit, found, effective, backend, given=given)


def _controlled(packed: Packed, options: Options) -> tuple[Packed, list[int]]:
    """Returns the data with every count conditional on the `given` features, and the indices of those."""
    if not options.given:
        return packed, []
    if packed.fit.has_several_labels:
        raise OptionError("given needs one class in each row; control for it against one label at a time")
    given = with_date_parts(options.given, packed.fit.schema, "given")
    for feature, rule in zip(given, packed.fit.bins.take(np.array(given)).gather("rules"), strict=True):
        if rule in (Rule.POOLED, Rule.MDL):
            name = packed.fit.schema.names[feature]
            fault, mend = ("pooled", "categorical") if rule == Rule.POOLED else ("cut by the classes", "auto")
            raise OptionError(
                f"{name!r} has been {fault}, so it cannot be controlled for; "
                f"bin it with column_bins={{{name!r}: {mend!r}}}"
            )
    packed = packed.given(given)
    if len(rows := packed.class_rows) == 1:
        warn("nothing is controlled for, because what is given is constant once it is binned")
    is_pure = rows.max(axis=1) == rows.sum(axis=1)
    if (share := rows[is_pure].sum() / rows.sum()) >= MOSTLY_PURE and np.count_nonzero(rows.sum(axis=0)) > 1:
        warn(
            f"given cuts the rows into {len(rows):,} strata, and {share:.0%} of them are in strata "
            "of one class, where nothing is left to tell; control for fewer columns, or give them fewer bins"
        )
    return packed, given


def _strata(packed: Packed, given: list[int]) -> dict[str, int]:
    """Returns what a result's options say about the strata, if there are any."""
    return {"strata": len(packed.class_rows)} if given else {}


def _doubt(picks: int, candidates: int, found: Findings, class_rows: Array, options: Options) -> str | None:
    """Says why a selection is empty or means nothing, if it is so."""
    outcome = "the picks are arbitrary" if picks else "nothing was picked"
    if not candidates:
        cause = "excluded or constant" if (found.levels > 1).any() else "constant"
        return f"{outcome}, because every feature is {cause} once it is binned"
    if np.count_nonzero(class_rows) == 1:
        return f"{outcome}, because the target has just one class"
    if class_rows.max() == 1 and options.measure == "corrected_mi":
        return f"{outcome}, because every row is a class of its own; name another target, or bin this one"
    if picks:
        return None
    return (
        f"{outcome}, because even the best of {counted(candidates, 'feature')} is not beyond chance at "
        f"fdr={options.fdr:g}; raise fdr, or give k a number to take the best ones anyway"
    )


@dataclass(frozen=True)
class JobOnPairs(Job):
    features: Sequence[str | int] | None  # None for all

    @property
    def takes_pairs(self) -> bool:
        return True

    def _chosen(self, packed: Packed) -> Array:
        names = packed.fit.schema.names
        return np.array(
            range(len(names)) if self.features is None else find_features(self.features, names, "features"),
            np.int64,
        )


@dataclass(frozen=True)
class PairScoring(JobOnPairs):
    k: int

    def reserve(self, features: int, classes: int) -> int:
        count = min(self.k, math.comb(features if self.features is None else len(self.features), 2))
        require_room(BYTES_PER_KEPT_PAIR * count, self.options.memory_limit, f"{count:,} pairs", "lower k")
        return BYTES_PER_KEPT_PAIR * count

    def answer(self, packed: Packed) -> Pairs:
        self.reserve(len(packed.fit.schema.names), 0)
        pairs = search_pairs(packed, self._chosen(packed), self.k, self.options)
        if not pairs.searched:
            warn("there are no pairs, because fewer than two of the features vary in their bins")
        return pairs


@dataclass(frozen=True)
class Pairwise(JobOnPairs):
    needs_target = False

    def reserve(self, features: int, classes: int) -> int:
        count = features if self.features is None else len(self.features)
        what = f"the scores of {count:,} by {count:,} features"
        require_room(8 * count**2, self.options.memory_limit, what, "name fewer with features=")
        return 8 * count**2

    def answer(self, packed: Packed) -> Array:
        self.reserve(len(packed.fit.schema.names), 0)
        features, options = self._chosen(packed), self.options
        if (options.measure, options.alpha) != ("mi", 1) or "weights" in packed.options:
            return information_matrix(packed.against(features, options), features, options)
        distinct, places = np.unique(features, return_inverse=True)
        matrix = np.empty((len(distinct), len(distinct)))
        for rows, columns, part in packed.among_groups(
            shared_information, options.progress if packed.resident else False, distinct
        ):
            if part.shape == matrix.shape and (np.diff(rows) > 0).all():
                matrix = part
            else:
                down, across = np.searchsorted(distinct, rows[:, None]), np.searchsorted(distinct, columns)
                matrix[down, across] = matrix[across, down] = part
        return matrix if np.array_equal(distinct, features) else matrix[np.ix_(places, places)]
