"""Counts and reduces every tile between some sides, by whichever count is faster for each."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from gpu_mifs._helpers.arrays import Array, batches_within
from gpu_mifs._helpers.progress import track
from gpu_mifs._helpers.threads import parallel_map
from gpu_mifs.backends.base import Backend
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.pair_tables import ByRow, PairTerms
from gpu_mifs.counting.terms import Terms
from gpu_mifs.pairs.sides import MOST_PLANE_LEVELS, Side
from gpu_mifs.stats.chance import expected_information

STEP_NANOSECONDS = 2e8  # of work that is handed to a thread, so that Ctrl-C is soon heard
WIDE_LEVELS_AT_ONCE = 2**20
Visit = Callable[[Side, Side, Array], None]  # takes a tile's left side, its right side and its sums


def pair_terms_for(backend: Backend, classes: Contexts, of_level: Array | None) -> PairTerms:
    """A pair's sum is that of n log n over its cells, and of `of_level`, if any, over its joint levels."""
    xp, rows = backend.xp, classes.rows
    of_cell = backend.terms(rows)(xp.arange(rows + 1))
    class_rows = xp.asarray(np.append(classes.host_totals, rows).astype(np.int32))
    return PairTerms(
        of_cell, xp.zeros_like(of_cell) if of_level is None else xp.asarray(of_level), class_rows
    )


def visit_tiles(
    sides: Sequence[Side], others: Sequence[Side] | None, visit: Visit, shown: bool | None
) -> None:
    """Visits the tiles of `sides` with `others`, or with themselves. `visit` is called on several threads."""
    if not sides or others == []:
        return
    backend, everyone = sides[0].setting.backend, [*sides, *(others or ())]
    parallel_map(lambda side: side.is_wide or side.entries, everyone, backend.threads)

    def work(step: tuple[Side, Sequence[Side]]) -> None:
        right, lefts = step
        by_row = cache(right.by_row)
        for left in lefts:
            visit(left, right, _sums(left, right, by_row))

    # A round is a few stripes, each of one right side with all that it has not met.
    stripes = [(side, sides[place:] if others is None else others) for place, side in enumerate(sides)]
    sizes = np.array([len(lefts) for _, lefts in stripes])
    rounds = batches_within(sizes, max(sizes.sum() // 100, 32 * backend.threads))
    for own in track(rounds, len(rounds), "pairs", shown):
        steps = [step for right, lefts in stripes[own] for step in _steps(right, lefts, backend.threads)]
        parallel_map(work, steps, backend.threads)


def _steps(right: Side, lefts: Sequence[Side], threads: int) -> Iterator[tuple[Side, Sequence[Side]]]:
    costs = np.array(
        [
            STEP_NANOSECONDS if left.is_wide or right.is_wide else min(_costs(left, right)) + 1e5
            for left in lefts
        ]
    )
    room = min(STEP_NANOSECONDS, costs.sum() / threads / 2)
    return ((right, lefts[batch]) for batch in batches_within(costs.astype(np.int64), int(room)))


def _costs(left: Side, right: Side) -> tuple[float, float]:
    """Estimates the nanoseconds that counting a tile takes from planes, and from lists."""
    setting, (per_word, per_entry, _) = left.setting, left.setting.backend.pair_nanoseconds
    has_planes = max(left.block.most_levels, right.block.most_levels) <= MOST_PLANE_LEVELS
    from_planes = left.slots * right.slots * int(setting.class_words[-1]) * per_word if has_planes else np.inf
    return from_planes, left.entries * (right.entries / setting.classes.rows + 2) * per_entry


def _sums(left: Side, right: Side, by_row: Callable[[], ByRow]) -> Array:
    setting, backend = left.setting, left.setting.backend
    if left.is_wide or right.is_wide:
        return _with_a_wide_feature(left, right) if left.is_wide else _with_a_wide_feature(right, left).T
    from_planes, from_lists = _costs(left, right)
    if from_planes < from_lists:
        counts = backend.count_plane_pairs(left.planes, right.planes, setting.backend_class_words)
    else:
        counts = backend.count_listed_pairs(
            *left.lists, by_row(), (left.slots, setting.classes.size, right.slots)
        )
    return backend.pair_terms(counts, left.margins, right.margins, setting.terms)


def _with_a_wide_feature(wide: Side, others: Side) -> Array:
    """Counts the `others` under the one feature of `wide` as a condition."""
    backend, classes = wide.setting.backend, wide.setting.classes
    contexts, terms = classes.given(wide.block.codes(0)), backend.terms(classes.rows)
    sums = backend.xp.empty((1, len(others.block)), np.int64)
    for part in batches_within(np.full(len(others.block), contexts.conditions), WIDE_LEVELS_AT_ONCE):
        for batch, _, counts in others.block.take(part).count(contexts):
            cells, levels = counts.term_sums(terms)
            if classes.size > 1:
                chance = expected_information(batch, counts, classes, jointly=True)
                cells = cells - levels - backend.xp.asarray(fixed(chance * classes.rows, terms))
            sums[:, backend.xp.asarray(np.searchsorted(others.block.features, batch.features))] = cells
    return sums


def fixed(values: Array, terms: Terms) -> Array:
    return np.rint(values * terms.scale).astype(np.int64)
