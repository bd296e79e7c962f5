"""The candidates of `classwise`, which keeps a score for each class. docs/selection.md has the formula."""

from dataclasses import replace

import numpy as np

from gpu_mifs._helpers.arrays import Array, to_host
from gpu_mifs.counting.class_gains import NO_PICK, ClassGains
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.options import Options
from gpu_mifs.packing.blocks import Block, Counts
from gpu_mifs.packing.group import FeatureGroup
from gpu_mifs.selection.candidates import Candidates, CodesOfPick, Running
from gpu_mifs.selection.evidence import NO_TABLE, Evidence, table_of

MOST_EXPLAINED = 0.9  # of a class's weight, by one pick
PRUNED_AFTER = (4, 16, 64, 256, 1024)  # picks; most gains that reach 0 do so early


class ClassWeights:
    """Each class's weight starts at 1, and falls by the share of its entropy that each pick explains."""

    def __init__(self, class_rows: Array, has_several_labels: bool) -> None:
        """`class_rows` is strata by classes. With several labels, its last class holds every row."""
        rows = class_rows[:, -1:] if has_several_labels else class_rows.sum(axis=1, keepdims=True)
        counts = np.stack([class_rows, rows - class_rows])
        bits = -counts * np.log2(np.maximum(counts, 1) / np.maximum(rows, 1))
        entropy = bits.sum(axis=(0, 1)) / rows.sum()
        self._entropy, self.values = np.where(entropy > 0, entropy, 1), np.ones(len(entropy))

    def lower(self, class_gains: Array) -> None:
        # Of two classes only one is scored, and it stands for both.
        gains = class_gains.max() if len(class_gains) == 2 else class_gains
        self.values = self.values * (1 - np.minimum(gains / self._entropy, MOST_EXPLAINED))


class ClasswiseCandidates(Candidates):
    """Only pairs of a feature and a class with a gain above 0 are listed, since a gain never rises."""

    def __init__(self, group: FeatureGroup, running: Running, options: Options) -> None:
        super().__init__(group, running, options)
        if running.by_class is None:
            running.by_class = self._first_gains()
            running.value = running.by_class.weighted_sums(self.xp)

    @property
    def _gains(self) -> ClassGains:
        assert self.running.by_class is not None
        return self.running.by_class

    def _first_gains(self) -> ClassGains:
        xp, classes = self.xp, self.group.classes
        starts, stops = xp.zeros((2, self.group.shape[1]), np.int64)
        weights, listed = xp.ones(classes.classes), 0
        kept_classes, kept_gains = [xp.empty(0, np.int32)], [xp.empty(0)]
        for block, _, counts in self.group.count():
            if classes.classes == 2:
                offsets, class_ = xp.arange(len(block) + 1), xp.ones(len(block), np.int32)
            else:
                offsets, class_ = counts.telling_classes(classes.unit)
            unknown, rivals = xp.full(len(class_), np.inf), xp.empty(len(class_), np.int32)
            own = ClassGains(offsets[:-1], offsets[1:], class_, unknown, rivals, weights, classes.unit)
            counts.lower_gains(own, self.group.backend.terms(classes.total), NO_PICK)
            own = own.pruned(xp)
            starts[block.backend_index], stops[block.backend_index] = listed + own.starts, listed + own.stops
            kept_classes.append(own.classes)
            kept_gains.append(own.gains)
            listed += len(own.gains)
        pairs = xp.concatenate(kept_classes), xp.concatenate(kept_gains), xp.full(listed, NO_PICK, np.int32)
        return ClassGains(starts, stops, *pairs, weights, classes.unit)

    def reweigh(self, weights: Array) -> None:
        self.running.by_class = replace(self._gains, weights=self.xp.asarray(weights))
        if self.running.picks in PRUNED_AFTER:
            self.running.by_class = self._gains.pruned(self.xp)

    def _values(self) -> Array:
        return self.running.value

    def _absorb(self, block: Block, contexts: Contexts, counts: Counts, pick: int) -> None:
        own, terms = block.backend_index, self.group.backend.terms(contexts.total)
        self.running.value[own] = counts.lower_gains(self._gains.of(own), terms, pick)

    def _bounds(self) -> Array:
        self.running.value = self._gains.weighted_sums(self.xp)  # the sleepers' had older weights
        bounds = super()._bounds()
        return np.where(bounds > 0, bounds, -np.inf)  # 0 is final

    def evidence(self, feature: int, codes: Codes | None, codes_of: CodesOfPick) -> Evidence:
        gains, classes = self._gains, self.group.classes
        own = slice(int(gains.starts[feature]), int(gains.stops[feature]))
        by_class, main, rival = np.zeros(classes.classes), 0, NO_PICK
        class_ = to_host(gains.classes[own])
        by_class[class_] = to_host(gains.gains[own])
        if codes is None:
            return NO_TABLE._replace(class_gains=by_class)
        if by_class.any():
            # Rounded, so that back ends agree between classes that tie.
            place = (by_class * to_host(gains.weights))[class_].astype(np.float32).argmax()
            main, rival = int(class_[place]), int(gains.rivals[own.start + place])
        table = table_of(classes, codes, None if rival == NO_PICK else codes_of(rival), None, main)
        return table._replace(main_class=main, class_gains=by_class)
