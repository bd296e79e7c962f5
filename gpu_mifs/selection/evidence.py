"""Whether a pick adds anything beyond chance. docs/significance.md states the test."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, numbered, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.counting.label_contexts import LabelContexts
from gpu_mifs.counting.steps import TIE, Triple
from gpu_mifs.packing.group import FeatureGroup
from gpu_mifs.stats.chance import Margin, expected_by_level

# The G test is too bold where cells are empty. One more degree of freedom makes up for that.
SPARE_SHAPE = 0.5
MOST_WAITING_CELLS = 2**18
PICK, RIVAL, PARTNER, CLASS = range(4)  # the axes of a pick's table


class Evidence(NamedTuple):
    """One pick's table, on the host, with the two earlier picks that decide whether it adds anything.

    Its rival is the one that leaves it least to tell, and its partner the one with which it tells most.
    """

    cells: Array  # the occupied ones, as flat indices
    counts: Array
    shape: tuple[int, ...]
    # Under `classwise`: the class that it was mainly picked for, and its gain for each class.
    main_class: int | None = None
    class_gains: Array | None = None
    strata: int = 1  # the last axis is stratum * classes + class
    labels: int = 1  # where rows have several, the table is for the best of so many
    waiting: tuple[Backend, Contexts, Triple] | None = (
        None  # in place of the cells, until `counted` is called
    )


NO_TABLE = Evidence(np.empty(0), np.empty(0), ())


def table_of(
    group: FeatureGroup, pick: Codes, rival: Codes | None, partner: Codes | None, label: int | None = None
) -> Evidence:
    """With several labels, the table is for `label`, or else for the one that `pick` tells most of."""
    classes, features = group.classes, (pick, rival, partner)
    if isinstance(classes, LabelContexts):
        label = _best_label(to_host(classes.given(pick).totals[0])) if label is None else label
        return _table(classes.of_label(label), *features)._replace(labels=classes.classes - 1)
    if group.backend.can_wait(classes, triple := Triple(features, _shape_of(classes, features))):
        return NO_TABLE._replace(
            shape=triple.shape, strata=classes.strata, waiting=(group.backend, classes, triple)
        )
    return _table(classes, *features)


def counted(tables: list[Evidence]) -> list[Evidence]:
    """Counts those of some tables, of one group, that were left to be counted together."""
    if not (asked := [own.waiting for own in tables if own.waiting]):
        return tables
    backend, classes, _ = asked[0]
    found = iter(backend.count_triples(classes, [triple for *_, triple in asked]))

    def filled(table: Evidence) -> Evidence:
        cells = np.flatnonzero(counts := next(found))
        return table._replace(cells=cells, counts=counts[cells], waiting=None)

    return [filled(own) if own.waiting else own for own in tables]


def _shape_of(classes: Contexts, features: Sequence[Codes | None]) -> tuple[int, ...]:
    return (*(codes.levels if codes else 1 for codes in features), classes.size)


def _table(classes: Contexts, pick: Codes, rival: Codes | None, partner: Codes | None) -> Evidence:
    xp, others = classes.xp, [pick, rival, partner]
    shape = _shape_of(classes, others)
    if math.prod(shape) >= 2**63:  # with so many levels, every row is alone in its cell
        return _table(classes, Codes(classes.cells[0] * 0, 1), None, None)
    cells = classes.cells[0].astype(np.int32 if math.prod(shape) < 2**31 else np.int64)
    for axis, codes in enumerate(others):
        if codes:
            own = slice(None) if codes.held is None else codes.held.astype(np.intp)
            cells[own] += codes.values.astype(cells.dtype) * math.prod(shape[axis + 1 :])
    # Sparse features leave most rows at level 0. Those cells follow from the classes' totals.
    rows = slice(None) if pick.held is None else xp.flatnonzero(cells >= classes.size)
    cells, units = cells[rows], None if classes.units is None else classes.units[rows]
    if math.prod(shape) <= 4 * len(cells):
        counts = to_host(xp.bincount(cells, units))
        cells = np.flatnonzero(counts)
        counts = counts[cells]
    else:
        cells, places = numbered(to_host(cells))
        counts = np.bincount(places, None if units is None else to_host(units))
    if pick.held is not None:
        left = classes.host_totals - np.bincount(cells % classes.size, counts, classes.size).astype(np.int64)
        cells, counts = np.concatenate([np.arange(classes.size), cells]), np.concatenate([left, counts])
    return Evidence(cells, counts, shape, strata=classes.strata)


def _best_label(counts: Array) -> int:
    """Finds the label with the most information, from counts by level and label with all rows last."""

    def entropy_terms(with_label: Array) -> Array:
        cells = np.stack([with_label, with_label[..., -1:] - with_label]).astype(np.float64)
        return (cells * np.log(cells.clip(1))).sum(axis=0)

    nats = entropy_terms(counts).sum(axis=0) - entropy_terms(counts.sum(axis=0))
    return int(nats[:-1].argmax())


class Judge:
    """Says which picks gained something, at a false discovery rate of `fdr`.

    As under Benjamini and Hochberg, the n-th to gain may have been matched by n * fdr useless features.
    """

    def __init__(
        self, backend: Backend, information: Array, candidates: int, fdr: float, unit: float
    ) -> None:
        """`information` is what each feature tells alone, and `unit` the count that stands for one row."""
        self._backend, self._information, self._candidates, self._fdr = backend, information, candidates, fdr
        self._verdicts, self._discoveries, self._unit = list[bool](), 0, unit
        self._waiting, self._waiting_cells = list[Evidence](), 0  # many are tested as fast as one
        self._ranks: list[int] = []

    def add(self, feature: int, evidence: Evidence) -> None:
        self._waiting.append(evidence)
        self._ranks.append(int(np.count_nonzero(self._information >= self._information[feature] - TIE)))
        self._waiting_cells += math.prod(evidence.shape) if evidence.waiting else len(evidence.cells)
        if self._waiting_cells > MOST_WAITING_CELLS:
            self.gained()

    def gained(self) -> list[bool]:
        """For each pick so far."""
        for matches in self._expected_matches().tolist() if self._waiting else ():
            self._verdicts.append(matches <= (self._discoveries + 1) * self._fdr)
            self._discoveries += self._verdicts[-1]
        self._waiting, self._waiting_cells, self._ranks = [], 0, []
        return self._verdicts

    def _expected_matches(self) -> Array:
        """For each waiting pick, a p-value times the features that might have stood in its place."""
        picks = counted(self._waiting)
        pick = np.repeat(np.arange(len(picks)), [len(own.cells) for own in picks])
        counts, shapes = np.concatenate([own.counts for own in picks]), np.array([own.shape for own in picks])
        flat, class_ = np.divmod(np.concatenate([own.cells for own in picks]), shapes[pick, CLASS])
        strata = picks[0].strata
        stratum, class_ = np.divmod(class_, classes := shapes[0, CLASS] // strata)
        level, both = np.divmod(flat, (shapes[:, RIVAL] * shapes[:, PARTNER])[pick])
        rival = both // shapes[pick, PARTNER]

        def p_values(condition: Array, target: Array, most_bits: Array = np.inf) -> Array:
            condition, unit = condition * strata + stratum, self._unit
            nats, chance = _information(self._backend, pick, condition, level, target, counts, unit)
            nats = np.minimum(nats, chance + most_bits * math.log(2) * np.bincount(pick, counts))
            return np.array(
                list(map(gamma_tail, (chance / unit + SPARE_SHAPE).tolist(), (nats / unit).tolist()))
            )

        def alone_and_given_rival(target: Array, most_bits: Array = np.inf) -> Array:
            # Any candidate may be noise, but only those that tell as much alone may be repeats like this one.
            alone = p_values(rival * 0, target, most_bits) * self._candidates
            return (
                np.maximum(alone, p_values(rival, target, most_bits) * np.array(self._ranks))
                * picks[0].labels
            )

        if picks[0].class_gains is None:
            found = alone_and_given_rival(class_)
            if (has_partner := shapes[:, PARTNER] > 1).any():  # which was chosen among all earlier picks
                pairs = self._candidates * (len(self._verdicts) + np.arange(len(picks))).clip(1)
                found = np.where(has_partner, np.minimum(found, p_values(both, class_) * pairs), found)
            return found
        gains = np.array([own.class_gains for own in picks]).sum(axis=1)
        if classes <= 2:
            return np.where(gains > 0, alone_and_given_rival(class_), np.inf)
        # Other picks than the rival may explain other classes, so the gains that are left cap this test.
        of_all = alone_and_given_rival(class_, gains)
        of_main = alone_and_given_rival(class_ == np.array([own.main_class for own in picks])[pick])
        return np.where(gains > 0, 2 * np.minimum(of_all, classes * of_main), np.inf)


def _information(
    backend: Backend, table: Array, condition: Array, level: Array, class_: Array, counts: Array, unit: float
) -> tuple[Array, Array]:
    """For each of several tables, its rows times I(level; class | condition) in nats, and that by chance."""

    def merged(outer: Array, inner: Array) -> tuple[Array, Array, Array]:
        """Groups the cells by two keys: each cell's group, and each group's outer key and rows."""
        span = int(inner.max()) + 1
        keys, group = numbered(outer * span + inner)
        return group, keys // span, np.bincount(group, counts).astype(np.int64)

    def terms(own_table: Array, rows: Array) -> Array:
        return np.bincount(own_table, rows * np.log(np.maximum(rows, 1)))

    stratum, table_of_stratum, stratum_rows = merged(table, condition)
    group, *levels = merged(stratum, level)
    _, *classes = merged(stratum, class_)
    _, group_of_cell, cell_rows = merged(group, class_)
    table_of_level = table_of_stratum[levels[0]]
    nats = terms(table_of_level[group_of_cell], cell_rows) - terms(table_of_level, levels[1])
    nats += terms(table_of_stratum, stratum_rows) - terms(table_of_stratum[classes[0]], classes[1])
    expected = expected_by_level(backend, Margin(*levels), Margin(*classes), unit=unit)
    chance = np.bincount(table_of_level, expected)
    return nats, chance * math.log(2)


def gamma_tail(shape: float, value: float) -> float:
    """P(Gamma(shape) >= value) by Barndorff-Nielsen's formula, or inf unless the value is above the mean.

    It is within a tenth of SciPy's `gammaincc`, whose import would take longer than most selections.
    """
    if value <= shape + 0.1 * math.sqrt(shape):
        return math.inf
    root = math.sqrt(2 * (value - shape - shape * math.log(value / shape)))
    return math.erfc((root + math.log((value - shape) / math.sqrt(shape) / root) / root) / math.sqrt(2)) / 2
