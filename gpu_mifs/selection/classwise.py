"""The candidates of `classwise`, which keeps a score for each class. docs/selection.md has the formula."""

from dataclasses import replace

import numpy as np

from gpu_mifs._helpers.arrays import Array, ArrayModule, to_host
from gpu_mifs.counting.class_gains import NO_PICK, ClassGains, every_class
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.counting.tables import Tables
from gpu_mifs.options import Options
from gpu_mifs.packing.blocks import Block, Counts
from gpu_mifs.packing.group import FeatureGroup
from gpu_mifs.selection.candidates import Candidates, CodesOfPick, Running
from gpu_mifs.selection.evidence import NO_TABLE, Evidence, table_of

MOST_EXPLAINED = 0.9  # of a class's weight, by one pick
BYTES_PER_PAIR = 16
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
        self._weights: Array | None = None  # a copy on the host
        if running.by_class is None:
            running.by_class = self._first_gains()
            running.value = group.backend.weighted_sums(running.by_class)

    @property
    def _gains(self) -> ClassGains:
        assert self.running.by_class is not None
        return self.running.by_class

    def _first_gains(self) -> ClassGains:
        xp, classes = self.xp, self.group.classes
        starts, stops = np.zeros((2, self.group.shape[1]), np.int64)
        weights, listed, parts = xp.asarray(np.ones(classes.classes)), 0, list[ClassGains]()
        for block, _, counts in self.group.count():
            if classes.classes == 2:
                offsets, class_ = every_class(xp, len(block), np.ones(1))
            else:
                offsets, class_ = counts.telling_classes(classes.unit)
            unknown, rivals = xp.full(len(class_), np.inf), xp.empty(len(class_), np.int32)
            own = ClassGains(offsets[:-1], offsets[1:], class_, unknown, rivals, weights, classes.unit)
            counts.lower_gains(own, self.terms, NO_PICK)  # every gain falls, so each gets its rival
            parts.append(own := own.pruned(xp) if self._prunes(len(class_) + listed) else own)
            starts[block.features], stops[block.features] = (
                listed + to_host(own.starts),
                listed + to_host(own.stops),
            )
            listed += len(own.gains)
        pairs = (
            _joined(xp, [getattr(own, name) for own in parts], dtype)
            for name, dtype in (("classes", np.int32), ("gains", np.float64), ("rivals", np.int32))
        )
        class_, gains, rivals = pairs
        return ClassGains(xp.asarray(starts), xp.asarray(stops), class_, gains, rivals, weights, classes.unit)

    def _prunes(self, pairs: int) -> bool:
        backend = self.group.backend
        return backend.prunes_gains or BYTES_PER_PAIR * pairs > backend.table_bytes

    def reweigh(self, weights: Array) -> None:
        self.running.by_class, self._weights = replace(self._gains, weights=self.xp.asarray(weights)), weights
        if self.running.picks in PRUNED_AFTER and self._prunes(len(self._gains.gains)):
            self.running.by_class = self._gains.pruned(self.xp)

    def _absorb(self, block: Block, contexts: Contexts, counts: Counts, pick: int) -> None:
        if block.backend.fuses_steps and isinstance(counts, Tables):
            block.backend.absorb(counts, block.backend_features, self.standing, None, self.terms, pick)
        else:
            own = block.backend_index
            self.running.value[own] = counts.lower_gains(self._gains.of(own), self.terms, pick)

    def _bounds(self) -> Array:
        self.running.value = self.group.backend.weighted_sums(self._gains)  # the sleepers' had older weights
        bounds = super()._bounds()
        return np.where(bounds > 0, bounds, -np.inf)  # 0 is final

    def evidence(self, feature: int, codes: Codes | None, codes_of: CodesOfPick) -> Evidence:
        *_, by_class, rivals = self._closeness(feature)
        assert by_class is not None and rivals is not None
        if codes is None:
            return NO_TABLE._replace(class_gains=by_class)
        weights = to_host(self._gains.weights) if self._weights is None else self._weights
        # Rounded, so that back ends agree between classes that tie.
        main = int((by_class * weights).astype(np.float32).argmax())
        rival = int(rivals[main]) if by_class[main] else NO_PICK
        table = table_of(self.group, codes, None if rival == NO_PICK else codes_of(rival), None, main)
        return table._replace(main_class=main, class_gains=by_class)


def _joined(xp: ArrayModule, parts: list[Array], dtype: type) -> Array:
    return parts[0] if len(parts) == 1 else xp.concatenate([xp.empty(0, dtype), *parts])
