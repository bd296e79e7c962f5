"""What the public calls ask of packed data, whether it is in one piece or in blocks of columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.options import Options
from gpu_mifs.packing.packed import Fit, Packed
from gpu_mifs.selection.greedy import LocalPool, Pool
from gpu_mifs.selection.pairwise import scores_against
from gpu_mifs.stats.permutations import null_scores, permutation_test, shuffled
from gpu_mifs.stats.scoring import Findings, require_room_for_classes, score_each_class, score_features


class Job(NamedTuple):
    """What is known about a call before its data is read."""

    passes: float  # about how often the codes will be read; 1 if just once
    needs_target: bool = True
    outlives_call: bool = False  # then the codes may not borrow the caller's memory
    selects: bool = False
    check_features: Callable[[int], None] = lambda count: None  # refuses before anything is packed


class Engine(Protocol):
    """Data that is read just once knows its `fit` and `backend_name` only after that one question."""

    @property
    def fit(self) -> Fit: ...

    @property
    def backend_name(self) -> str: ...

    def score(self, options: Options, chance_in_tables: bool = False) -> Findings: ...

    def score_each_class(self, options: Options) -> dict[int, Findings]: ...

    def test(self, found: Findings, options: Options) -> Findings:
        """The results of a permutation test."""

    def pool(self, found: Findings, eligible: Array, k: int, options: Options) -> Pool: ...

    def against(self, features: Array, options: Options) -> Callable[[int], Array]:
        """A function from a feature to the scores, with it as the target, of at least `features`."""


@dataclass(frozen=True)
class Whole:
    packed: Packed

    @property
    def fit(self) -> Fit:
        return self.packed.fit

    @property
    def backend_name(self) -> str:
        return self.packed.counted_on or self.packed.backend.name

    def score(self, options: Options, chance_in_tables: bool = False) -> Findings:
        return score_features(self.packed, options, chance_in_tables)

    def score_each_class(self, options: Options) -> dict[int, Findings]:
        require_room_for_classes(len(self.fit.labels), self.packed.shape[1], options)
        return score_each_class(self.packed, options)

    def test(self, found: Findings, options: Options) -> Findings:
        def nulls(first: int, count: int) -> Array:
            def draw(start: int, number: int) -> Contexts:
                return shuffled(self.packed.classes, options.seed, first + start, number, backend.threads)

            return null_scores(self.packed, options, count, draw)

        backend = self.packed.backend
        return permutation_test(backend.xp, nulls, backend.table_bytes, found, len(self.fit.labels), options)

    def pool(self, found: Findings, eligible: Array, k: int, options: Options) -> Pool:
        return LocalPool(self.packed, found, eligible, k, options)

    def against(self, features: Array, options: Options) -> Callable[[int], Array]:
        chosen = self.packed.only(features).for_many_passes(None)
        return lambda feature: scores_against(chosen, self.packed.codes(feature), options)
