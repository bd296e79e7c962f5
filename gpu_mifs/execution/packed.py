"""Packed data: groups of features that a runner holds, and the questions that they answer together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from gpu_mifs import backends
from gpu_mifs._helpers.arrays import Array
from gpu_mifs._helpers.progress import track
from gpu_mifs.binning.fitted import FittedBins
from gpu_mifs.errors import OptionError
from gpu_mifs.execution import group_tasks as tasks
from gpu_mifs.execution.numbering import Numbering
from gpu_mifs.execution.pool import GroupedPool
from gpu_mifs.execution.runners import Deferred, Handle, LocalRunner, Runner, value_of
from gpu_mifs.execution.settings import Settings
from gpu_mifs.execution.store import Held
from gpu_mifs.inputs.schema import Schema
from gpu_mifs.options import Options
from gpu_mifs.packing.group import FeatureGroup, Fit
from gpu_mifs.pairs.matrix import scores_against
from gpu_mifs.selection.greedy import LocalPool, Pool
from gpu_mifs.stats.findings import Findings, PValues, gathered
from gpu_mifs.stats.permutations import null_scores, permutation_test, shuffled
from gpu_mifs.stats.scoring import score_each_class, score_features

NULL_BYTES = 2**26  # of the shuffles, and of their scores, that groups work on at a time


@dataclass(eq=False, repr=False)
class Packed:
    """Data that is binned and encoded, from `gm.pack`. Pass it in place of X and y.

    It can be pickled, with all its codes. Data on a cluster is fetched for that, and unpickles as local data.
    """

    runner: Runner
    groups: list[Handle]  # deferred ones are packed anew for each question
    size: tuple[int, int, int]  # the rows, the columns and the classes of the input
    schema: Schema  # of the features that are known before the groups are packed; see `Numbering.of`
    options: dict[str, Any]  # that decided how it was read and binned
    # Data in one resident group needs neither of these.
    target: Handle = None
    settings: Settings | None = None
    strata: Handle = None  # see `given`
    _facts: list[tuple[Fit, str]] = field(default_factory=list, init=False)

    @classmethod
    def of_group(cls, group: FeatureGroup) -> "Packed":
        size = *group.shape, group.classes.size
        return cls(LocalRunner(), [Held(group)], size, group.fit.schema, group.fit.options)

    @property
    def resident(self) -> FeatureGroup | None:
        """The only group, if the data fits in one piece. Its work can then stay on its back end."""
        return value_of(self.groups[0]) if self.settings is None else None

    def __reduce__(self) -> tuple[Any, ...]:
        if self.resident:
            return Packed.of_group, (self.resident,)
        target, *groups = map(
            Held, self.runner.map(value_of, [(own,) for own in (self.target, *self.groups)])
        )
        return Packed, (LocalRunner(), groups, self.size, self.schema, self.options, target, self.settings)

    def __repr__(self) -> str:
        rows, features = (
            self.size[0] - self.fit.rows_left_out * (not self.resident),
            len(self.fit.schema.names),
        )
        size = f"{rows:,} rows, {features:,} features, {len(self.fit.labels):,} classes"
        groups = "" if self.resident else f", in {len(self.groups):,} groups"
        return f"<Packed: {size}{groups}, on {self.backend_name}>"

    def on(self, options: Options) -> "Packed":
        """Returns the data for the back end and the threads that a later call names, if it is resident."""
        if not (group := self.resident):
            return self
        own = group.backend
        backend = own
        if options.backend != "auto" or (options.threads is not None and own.name != "cuda"):
            name = own.asked_for_as if options.backend == "auto" else options.backend
            backend = backends.named(name, options.threads)
        if backend.xp is not own.xp:
            raise OptionError(
                f"the data was packed on {own.name}; pack it with backend={backend.name!r} instead"
            )
        return self if backend is own else Packed.of_group(group.on(backend))

    def _ask(self, question: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Returns each group's answer. The first question also fetches what each has fitted."""
        label = "scoring" if isinstance(self.groups[0], Deferred) else ""
        if self._facts:
            return self.runner.map(question, [(group, *arguments) for group in self.groups], label)
        results = self.runner.map(
            tasks.with_facts, [(group, question, *arguments) for group in self.groups], label
        )
        self._facts = [facts for facts, _ in results]
        return [answer for _, answer in results]

    def _learnt_facts(self) -> list[tuple[Fit, str]]:
        if not self._facts:
            self._ask(tasks.class_rows)
        return self._facts

    @property
    def _fits(self) -> list[Fit]:
        return [fit for fit, _ in self._learnt_facts()]

    @cached_property
    def numbering(self) -> Numbering:
        return Numbering.of([fit.schema for fit in self._fits], self.schema)

    @cached_property
    def fit(self) -> Fit:
        """The features' names and bins. Of deferred groups it costs a pass, unless a question came first."""
        if self.resident:
            return self.resident.fit
        bins = FittedBins.joined([fit.bins for fit in self._fits]).take(self.numbering.places)
        return replace(self._fits[0], schema=self.numbering.schema, bins=bins, options=self.options)

    @property
    def backend_name(self) -> str:
        if self.resident:  # under `auto`, any later step may still move it to Numba
            return self.resident.backend.name
        return "+".join(sorted({name for _, name in self._learnt_facts()}))

    def _gathered(self, parts: Sequence[Any]) -> Any:
        if self.resident:
            return parts[0]
        return gathered(list(zip(self.numbering.features, parts, strict=True)), len(self.numbering.places))

    def _sent(self, options: Options) -> Options:
        """Returns the options without what groups no longer need, and what cannot be sent to them."""
        return (
            options
            if self.resident
            else options.changed(client=None, names=None, sample_weight=None, backend="auto", progress=False)
        )

    def given(self, features: Sequence[int]) -> "Packed":
        """Returns the data with every count conditional on the joint code of some features."""
        if not features:
            return self
        homes = map(self.numbering.home, features)
        codes = [self.runner.hold(tasks.codes, self.groups[home], place) for home, place in homes]
        strata = self.runner.hold(tasks.strata, self.groups[0], *codes)
        # Deferred, since holding them would set the codes aside a second time.
        return self._with([Deferred(FeatureGroup.within, (own, strata)) for own in self.groups], strata)

    def half_sample(self, seed: int, number: int) -> "Packed":
        """Returns the data in a random half of its rows, with the same bins."""
        halves = [self.runner.hold(FeatureGroup.half_sample, own, seed, number) for own in self.groups]
        return self._with(halves, None)

    def _with(self, groups: list[Handle], strata: Handle) -> "Packed":
        if self.resident:
            return Packed.of_group(value_of(groups[0]))
        other = replace(self, groups=groups, strata=strata)
        other._facts, other.numbering, other.fit = self._learnt_facts(), self.numbering, self.fit
        return other

    @cached_property
    def class_rows(self) -> Array:
        """The rows in each class, as strata by classes."""
        return self.ask_one(tasks.class_rows)

    def score(self, options: Options, chance_in_tables: bool = False, with_words: bool = True) -> Findings:
        with_chance = chance_in_tables and self.schema.kind == "table" and options.alpha == 1
        with_chance &= not options.bins_see_classes
        return self._gathered(self._ask(score_features, self._sent(options), with_chance, with_words))

    def score_each_class(self, options: Options) -> dict[int, Findings]:
        answers = self._ask(score_each_class, self._sent(options))
        return {code: self._gathered([answer.pop(code) for answer in answers]) for code in list(answers[0])}

    def test(self, found: Findings, options: Options) -> tuple[PValues, float | None]:
        """Runs a permutation test, and returns what `permutation_test` does."""
        freedom = self.class_rows.size - len(self.class_rows)
        if group := self.resident:
            backend = group.backend

            def nulls(first: int, count: int) -> Array:
                def draw(start: int, number: int) -> Array:
                    return shuffled(group.classes, options.seed, first + start, number, backend.threads)

                return null_scores(group, options, count, draw)

            return permutation_test(backend.xp, nulls, backend.table_bytes, found, freedom, options)
        assert self.settings is not None
        room = min(NULL_BYTES, self.settings.budget // 16)
        step = max(1, room // self.size[0] // 4)

        def nulls_of_groups(first: int, count: int) -> Array:
            numbers = range(first, first + count)
            return np.vstack(
                [self._nulls(numbers[start : start + step], options) for start in range(0, count, step)]
            )

        return permutation_test(np, nulls_of_groups, room, found, freedom, options)

    def _nulls(self, numbers: range, options: Options) -> Array:
        # The workers draw a share of the shuffles each, rather than every group all of them.
        share = -(-len(numbers) // self.runner.lanes)
        shares = [numbers[start : start + share] for start in range(0, len(numbers), share)]
        drawn = self.runner.spread(
            tasks.shuffles, [(self.target, self.strata, options.seed, own, self.settings) for own in shares]
        )
        return self._gathered(self._ask(tasks.nulls, self._sent(options), *drawn))

    def pool(self, found: Findings, eligible: Array, k: int, options: Options) -> Pool:
        """Returns the candidates of a greedy run that will probably take `k` steps."""
        if group := self.resident:
            return LocalPool(group, found, eligible, k, options)
        return GroupedPool(self.runner, self.groups, self.numbering, found, eligible, k, self._sent(options))

    def among_groups(
        self, question: Callable[..., Any], first: Any, features: Array
    ) -> Iterator[tuple[Array, Array, Any]]:
        """Asks about the pairs of some features: within each group, and between each two.

        It calls `question(first, group, numbers)`, with another group and its numbers after those. A number
        is the feature's index, or -1 if it is not in `features`. An answer comes with both groups' features.
        """
        is_chosen = np.zeros(len(self.fit.schema.names), bool)
        is_chosen[features] = True
        indices = [np.arange(len(is_chosen))] if self.resident else self.numbering.features
        used = [
            (group, np.where(is_chosen[own], own, -1))
            for group, own in zip(self.groups, indices, strict=True)
            if is_chosen[own].any()
        ]
        asked = [(*one, *other) for one, other in combinations(used, 2)] + used
        # A few at a time, so that their answers are merged before there are many.
        for start in track(
            starts := range(0, len(asked), 4 * self.runner.lanes),
            len(starts),
            "pairs",
            False if self.resident else self.runner.progress,
        ):
            batch = asked[start : start + starts.step]
            held = self.runner.spread(question, [(first, *task) for task in batch])
            answers = self.runner.map(value_of, [(own,) for own in held])
            for task, answer in zip(batch, answers, strict=True):
                yield task[1][task[1] >= 0], task[-1][task[-1] >= 0], answer

    def ask_one(self, question: Callable[..., Any], *more: Any) -> Any:
        """Returns the first group's answer to a question about the classes or the back end."""
        return self.runner.map(question, [(self.groups[0], *more)])[0]

    def against(self, features: Array, options: Options) -> Callable[[int], Array]:
        """Returns a function from a feature to the scores, with it as the target, of at least `features`."""
        if group := self.resident:
            few = tasks.only(group, features)
            return lambda feature: scores_against(few, group.codes(feature), options)
        groups = zip(self.groups, self.numbering.features, strict=True)
        chosen = [
            self.runner.hold(tasks.only, group, np.flatnonzero(np.isin(own, features)))
            for group, own in groups
        ]

        def scores(feature: int) -> Array:
            home, place = self.numbering.home(feature)
            target = self.runner.hold(tasks.codes, self.groups[home], place)
            return self._gathered(
                self.runner.map(tasks.against, [(own, target, self._sent(options)) for own in chosen])
            )

        return scores
