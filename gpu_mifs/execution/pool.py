"""The candidates of a greedy run, where they lie in several groups."""

import numpy as np

from gpu_mifs import backends
from gpu_mifs._helpers.arrays import Array
from gpu_mifs.execution import group_tasks as tasks
from gpu_mifs.execution.numbering import Numbering
from gpu_mifs.execution.runners import Handle, Runner
from gpu_mifs.options import Options
from gpu_mifs.selection.candidates import Contenders, Running
from gpu_mifs.selection.criteria import CRITERIA
from gpu_mifs.selection.evidence import Evidence
from gpu_mifs.stats.findings import Findings, about


class GroupedPool:
    """A `Pool` whose step sends the picked column to every group, and gets each one's contenders back."""

    def __init__(
        self, runner: Runner, groups: list[Handle], numbering: Numbering, found: Findings, eligible: Array,
        k: int, options: Options,
    ) -> None:  # fmt: skip
        self.runner, self.groups, self.numbering, self.options = runner, groups, numbering, options
        self.backend, self.ready, self.states = backends.load("numpy"), [], []
        for group, own in zip(groups, numbering.features, strict=True):
            self.ready.append(runner.hold(tasks.ready, group, eligible[own], options))
            # A group already fills its share of the memory.
            running = Running.start(about(found, own), eligible[own], k, options, may_copy_codes=False)
            self.states.append(runner.hold(tuple, [running, None]))
        self.picks: list[Handle] = []
        self.pending: int | None = None  # a pick that the groups have not met yet
        self.weights = np.ones(0)

    def take(self, feature: int, weights: Array) -> None:
        if self.pending is not None:
            self._step(None)
        self.pending, self.weights = feature, weights

    def _step(self, reference: float | None) -> None:
        """Has every group meet the pending pick. With a `reference`, each also finds its contenders."""
        pick, home, place = None, None, None
        if self.pending is not None:
            (home, place), self.pending = self.numbering.home(self.pending), None
            self.picks.append(pick := self.runner.hold(tasks.codes, self.groups[home], place))
        for_sleepers = list(self.picks) if CRITERIA[self.options.method].running == "min" else []
        for number, group in enumerate(self.ready):
            news = reference, place if number == home else None, pick, self.weights, for_sleepers
            self.states[number] = self.runner.hold(
                tasks.step, group, self.states[number], self.options, *news
            )

    def contenders(self, reference: float) -> Contenders:
        self._step(reference)
        parts = self.runner.map(tasks.contenders, [(state,) for state in self.states])
        parts = [
            part._replace(features=own[part.features])
            for part, own in zip(parts, self.numbering.features, strict=True)
        ]
        return Contenders(*map(np.concatenate, zip(*parts, strict=True)))

    def describe(self, feature: int) -> Contenders:
        self._step(None)
        home, place = self.numbering.home(feature)
        [found] = self.runner.map(
            tasks.describe, [(self.ready[home], self.states[home], self.options, place)]
        )
        return found._replace(features=np.array([feature]))

    def evidence(self, feature: int, with_table: bool) -> Evidence:
        home, place = self.numbering.home(feature)
        arguments = self.ready[home], self.states[home], self.options, place, with_table, list(self.picks)
        return self.runner.map(tasks.evidence, [arguments])[0]
