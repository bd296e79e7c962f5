"""A table or dense matrix in blocks of columns. Each block has all the rows, so its bins are exact."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from gpu_mifs import backends
from gpu_mifs._helpers.arrays import Array, batches_within, offsets_of
from gpu_mifs._helpers.progress import log
from gpu_mifs._helpers.threads import usable_cpus
from gpu_mifs.binning.fitted import FittedBins
from gpu_mifs.engine import Job
from gpu_mifs.inputs.names import IndexNames, find_features, require_unique
from gpu_mifs.inputs.source import Schema, given_names
from gpu_mifs.options import PACKING, Options
from gpu_mifs.packing.packed import Fit
from gpu_mifs.selection.candidates import Contenders, Running, ready_for_steps
from gpu_mifs.selection.criteria import CRITERIA
from gpu_mifs.selection.evidence import Evidence
from gpu_mifs.split import column_tasks as tasks
from gpu_mifs.split.parts import Wide, Work
from gpu_mifs.split.runners import Handle, Runner
from gpu_mifs.stats.permutations import permutation_test
from gpu_mifs.stats.scoring import (
    Findings,
    gathered,
    require_room_for_classes,
    score_each_class,
    score_features,
)

LOADED_SHARE = 3  # of a task's budget, 1 in this many bytes is for the block as it is read
PASSING_BLOCK = 2**26  # bytes for each thread, of a block that is not kept; larger ones are slower
NULL_BYTES = 2**26


class ColumnBlocks:
    """What `gm.pack` returns for data in blocks. Pass it in place of X and y."""

    def __init__(self, wide: Wide, runner: Runner, work: Work, job: Job) -> None:
        self._wide, self._runner, self._work = wide, runner, work
        job.check_features(len(wide.widths))
        given = work.options.names
        self._names = wide.names if given is None else given_names(given, len(wide.widths))
        target = runner.hold(tasks.read_target, wide.target, wide.y, work, job.needs_target)
        [(self._rows, self._classes)] = runner.map(tasks.rows_and_classes, [(target,)])
        self._columns = len(wide.widths)
        room = work.budget // LOADED_SHARE
        if job.passes == 1:
            room = min(room, PASSING_BLOCK * (work.options.threads or usable_cpus()))
        batches = _batches((wide.widths + 2) * self._rows, room, runner.lanes)
        log.info("%s rows, in %d blocks of columns", f"{self._rows:,}", len(batches))
        recipes = [wide.recipe(batch) for batch in batches]
        names = [None if self._names is None else self._names[batch] for batch in batches]
        works = [
            replace(work, options=work.options.changed(names=own, labels=None, column_bins=None))
            for own in names
        ]
        if work.options.column_bins or work.options.missing == "complete":
            target, works = self._surveyed(recipes, works, target)
        self._recipes = [(recipe, target, own) for recipe, own in zip(recipes, works, strict=True)]
        self._target = target
        self._held: list[Handle] = []
        if job.passes > 1:
            self._held = runner.spread(tasks.pack, self._recipes, "packing")
            self._learn(runner.map(tasks.facts, [(block,) for block in self._held]))
            del self._wide, self._recipes  # they hold the caller's X and y

    def __repr__(self) -> str:
        features = len(self.fit.schema.names)
        size = f"{self._rows:,} rows, {features:,} features in {len(self._held):,} blocks"
        return f"<Packed: {size}, on {self.backend_name}>"

    def _surveyed(self, recipes: list[Any], works: list[Work], target: Handle) -> tuple[Handle, list[Work]]:
        """A first pass, for what no block knows alone: the complete rows, and which feature is which."""
        surveys = self._runner.map(tasks.survey, list(zip(recipes, works, strict=True)), "surveying")
        names = self._join_schemas([survey.schema for survey in surveys]).names
        if self._work.options.missing == "complete":
            incomplete = np.bitwise_or.reduce([survey.incomplete for survey in surveys])
            lacking = self._gathered([{"": survey.lacking} for survey in surveys])[""]
            target = self._runner.hold(tasks.complete_rows, target, incomplete, lacking, names)
        given, own = self._work.options.column_bins or {}, [dict[str | int, str]() for _ in works]
        for feature, spec in zip(
            find_features(list(given), names, "column_bins"), given.values(), strict=True
        ):
            block, place = self._home(feature)
            own[block][place] = spec
        return target, [
            replace(work, options=work.options.changed(column_bins=bins))
            for work, bins in zip(works, own, strict=True)
        ]

    def _join_schemas(self, schemas: Sequence[Schema]) -> Schema:
        """Also numbers the features: the parts of dates come after all blocks' other features."""
        self._starts = offsets_of([len(schema.names) for schema in schemas])
        is_date = np.concatenate(
            [np.arange(len(own.names)) >= len(own.names) - len(own.dates) for own in schemas]
        )
        self._places = np.argsort(is_date, kind="stable")
        numbers = np.argsort(self._places)
        self._features = [numbers[start:stop] for start, stop in pairwise(self._starts)]
        if self._wide.is_matrix:
            return (
                Schema("matrix", IndexNames(len(numbers)))
                if self._names is None
                else Schema("table", self._names)
            )
        names = [name for schema in schemas for name in schema.names]
        require_unique(names)
        dates = {name: date for schema in schemas for name, date in schema.dates.items()}
        return Schema("table", [names[place] for place in self._places.tolist()], dates)

    def _learn(self, facts: list[tuple[Fit, str]]) -> None:
        fits = [fit for fit, _ in facts]
        schema = self._join_schemas([fit.schema for fit in fits])
        bins = FittedBins.joined([fit.bins for fit in fits]).take(self._places)
        self.fit = replace(fits[0], schema=schema, bins=bins, options=self._work.options.effective(PACKING))
        self.backend_name = "+".join(sorted({name for _, name in facts}))

    def _home(self, feature: int) -> tuple[int, int]:
        block = int(np.searchsorted(self._starts, self._places[feature], side="right")) - 1
        return block, int(self._places[feature] - self._starts[block])

    def _gathered(self, parts: Sequence[Findings]) -> Findings:
        return gathered(zip(self._features, parts, strict=True), len(self._places))

    def _ask(self, question: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Each block's answer. Blocks that are asked just once are packed for it, and dropped."""
        if self._held:
            return self._runner.map(question, [(block, *arguments) for block in self._held])
        results = self._runner.map(
            tasks.pack_and_ask, [(*own, question, *arguments) for own in self._recipes], "scoring"
        )
        self._learn([facts for facts, _ in results])
        return [answer for _, answer in results]

    def _codes(self, feature: int) -> Handle:
        block, place = self._home(feature)
        return self._runner.hold(tasks.codes, self._held[block], place)

    def score(self, options: Options, chance_in_tables: bool = False) -> Findings:
        return self._gathered(self._ask(score_features, _sent(options), chance_in_tables))

    def score_each_class(self, options: Options) -> dict[int, Findings]:
        require_room_for_classes(self._classes, self._columns, options)
        answers = self._ask(score_each_class, _sent(options))
        return {code: self._gathered([answer[code] for answer in answers]) for code in answers[0]}

    def test(self, found: Findings, options: Options) -> Findings:
        room, runner = min(NULL_BYTES, self._work.budget // 16), self._runner

        def round_of(numbers: range) -> Array:
            # The workers draw a share of the shuffles each, rather than every block all of them.
            share = -(-len(numbers) // runner.lanes)
            shares = [numbers[start : start + share] for start in range(0, len(numbers), share)]
            drawn = runner.spread(
                tasks.shuffles, [(self._target, options.seed, own, self._work) for own in shares]
            )
            return np.hstack(self._ask(tasks.nulls, _sent(options), *drawn))[:, self._places]

        def nulls(first: int, count: int) -> Array:
            numbers, step = range(first, first + count), max(1, room // self._rows)
            return np.vstack([round_of(numbers[start : start + step]) for start in range(0, count, step)])

        return permutation_test(np, nulls, room, found, len(self.fit.labels), options)

    def pool(self, found: Findings, eligible: Array, k: int, options: Options) -> "_BlockPool":
        return _BlockPool(self, found, eligible, _sent(options))

    def against(self, features: Array, options: Options) -> Callable[[int], Array]:
        blocks = zip(self._held, self._features, strict=True)
        chosen = [
            self._runner.hold(tasks.only, block, np.flatnonzero(np.isin(own, features)))
            for block, own in blocks
        ]

        def scores(feature: int) -> Array:
            target = self._codes(feature)
            parts = self._runner.map(tasks.against, [(block, target, _sent(options)) for block in chosen])
            return np.concatenate(parts)[self._places]

        return scores


def _sent(options: Options) -> Options:
    """Without what packed blocks no longer need, and what cannot be sent."""
    return options.changed(client=None, names=None, backend="auto", progress=False)


def _batches(sizes: Array, room: int, lanes: int) -> list[slice]:
    """Blocks of like size, in a number that keeps every lane equally busy."""
    total, largest = (
        float(sizes.sum()),
        max(room - sizes.max(), sizes.max()),
    )
    blocks = lanes * int(np.ceil(total / largest / lanes))
    return batches_within(sizes.astype(np.int64), int(np.ceil(total / blocks)))


class _BlockPool:
    """A step sends the picked column out, and gets each block's contenders back."""

    def __init__(self, data: ColumnBlocks, found: Findings, eligible: Array, options: Options) -> None:
        self.data, self.runner, self.options = data, data._runner, options
        self.backend, self.blocks, self.states = backends.load("numpy"), [], []
        for block, own in zip(data._held, data._features, strict=True):
            self.blocks.append(self.runner.hold(ready_for_steps, block, eligible[own], options))
            start = Running.start(
                {name: found[name][own] for name in ("score", "f", "fc")}, eligible[own], options
            )
            self.states.append(self.runner.hold(tuple, [start, None]))
        self.class_rows = self.runner.map(tasks.class_rows, [(data._held[0],)])[0]
        self.picks: list[Handle] = []
        self.pending: int | None = None
        self.weights = np.ones(0)

    def take(self, feature: int, weights: Array) -> None:
        if self.pending is not None:
            self._step(None)
        self.pending, self.weights = feature, weights

    def _step(self, reference: float | None) -> None:
        pick, home = None, (-1, 0)
        if self.pending is not None:
            pick, home, self.pending = self.data._codes(self.pending), self.data._home(self.pending), None
            self.picks.append(pick)
        for_sleepers = self.picks if CRITERIA[self.options.method].running == "min" else []
        for number, block in enumerate(self.blocks):
            closed = home[1] if home[0] == number else None
            arguments = block, self.states[number], self.options, reference, closed, pick, self.weights
            self.states[number] = self.runner.hold(tasks.step, *arguments, *for_sleepers)

    def contenders(self, reference: float) -> Contenders:
        self._step(reference)
        parts = self.runner.map(tasks.contenders, [(state,) for state in self.states])
        parts = [
            part._replace(features=own[part.features])
            for part, own in zip(parts, self.data._features, strict=True)
        ]
        return Contenders(*map(np.concatenate, zip(*parts, strict=True)))

    def describe(self, feature: int) -> Contenders:
        self._step(None)
        block, place = self.data._home(feature)
        [found] = self.runner.map(
            tasks.describe, [(self.blocks[block], self.states[block], self.options, place)]
        )
        return found._replace(features=np.array([feature]))

    def evidence(self, feature: int) -> Evidence:
        block, place = self.data._home(feature)
        arguments = self.blocks[block], self.states[block], self.options, place, *self.picks
        return self.runner.map(tasks.evidence, [arguments])[0]
