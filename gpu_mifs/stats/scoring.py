"""Every feature against the target: count, reduce, and gather what a result shows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, ragged_sums, to_host
from gpu_mifs.binning.fitted import Rule
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.options import Options
from gpu_mifs.packing.blocks import Block, Counts
from gpu_mifs.packing.group import FeatureGroup
from gpu_mifs.stats import labels
from gpu_mifs.stats.findings import Findings, WordFindings, gathered
from gpu_mifs.stats.measures import Sums


def score_features(
    group: FeatureGroup, options: Options, with_chance: bool = False, with_words: bool = True
) -> Findings:
    """Counts every feature against the classes, and returns the scores with all that a result shows.

    `with_chance` adds `chance` under any Shannon measure.
    """
    classes, scored, about_words = group.classes, [], []
    for block, counts, is_scored, words in _counted(group, with_words):
        if is_scored:
            scored.append(
                (
                    block.features,
                    _findings(
                        labels.sums_of(block, classes, counts, options.alpha == 1), options, with_chance
                    ),
                )
            )
        if len(words):
            overall = counts.without_conditions() if classes.strata > 1 else counts
            present, top_class, top_rows = _top_classes(block, overall, words, classes)
            rates = _rates(top_rows, present, classes.class_rows[top_class], classes.total)
            for rate in rates:
                rate[top_class < 0] = present[top_class < 0] / classes.total
            about_words.append((block.features[words], WordFindings(present, top_class, *rates)))
    return gathered(scored, group.shape[1])._replace(words=gathered(about_words, group.shape[1]))


def score_each_class(group: FeatureGroup, options: Options) -> dict[int, Findings]:
    """Scores every feature for each class against the rest, from one count. The keys are class codes."""
    classes, xp, features = group.classes, group.backend.xp, group.shape[1]
    codes = np.flatnonzero(classes.host_totals[: len(group.fit.labels)]).tolist()
    scored, about_words = ({code: list[tuple[Array, Any]]() for code in codes} for _ in range(2))
    for block, counts, is_scored, words in _counted(group, True):
        present, top_class, _ = _top_classes(block, counts, words, classes) if len(words) else [words] * 3
        for code in codes:
            sums = labels.against_rest(Sums(block, classes, counts), code)
            if is_scored:
                scored[code].append((block.features, _findings(sums, options, False)))
            if len(words):
                in_class = to_host(sums.counts.class_rows(xp.asarray(block.slot_offsets[words]))[:, 1])
                rates = _rates(in_class, present, classes.host_totals[code], classes.total)
                about_words[code].append((block.features[words], WordFindings(present, top_class, *rates)))
    return {
        code: gathered(scored.pop(code), features)._replace(words=gathered(about_words.pop(code), features))
        for code in codes
    }


def _counted(group: FeatureGroup, with_words: bool) -> Iterator[tuple[Block, Counts, bool, Array]]:
    """Counts the features in batches. Yields a batch, its tables, whether to score them, and its words.

    The words are the places in the batch of features whose first slot means "not zero". A sparse feature that
    is not binned by presence comes twice: once to be scored, and once as a word.
    """
    by_presence = group.fit.bins.gather("rules") == Rule.PRESENCE
    by_presence &= with_words
    for whole in group.blocks:
        has_twin = whole.by_presence() is not None
        for block, _, counts in whole.count():
            yield block, counts, True, np.flatnonzero(by_presence[block.features] & (not has_twin))
        if with_words and (twin := whole.by_presence()):
            for block, _, counts in twin.count():
                yield block, counts, False, np.arange(len(block))


def _top_classes(block: Block, counts: Counts, words: Array, classes: Contexts) -> tuple[Array, ...]:
    """Returns `present` and `top_class` for the `words` of a batch, and their rows in that class."""
    slots = slice(None) if len(words) == block.slots.total else block.slot_offsets[words]
    top, top_rows = (to_host(own)[slots] for own in counts.top_classes(block.backend.terms(classes.total)))
    present = counts.host_slot_rows[slots].astype(np.int64)
    # A word that is equally frequent in all classes speaks for none.
    leans = top_rows.astype(np.int64) * classes.total > present * classes.class_rows[top]
    return present, np.where(leans, top, -1).astype(np.int32), top_rows


def _rates(in_class: Array, present: Array, class_rows: Array, rows: int) -> tuple[Array, Array]:
    """Returns the share of a class's rows that hold each word, and the share of all other rows."""
    elsewhere = (present - in_class) / np.maximum(rows - class_rows, 1)
    return in_class / np.maximum(class_rows, 1), elsewhere


def _findings(sums: Sums, options: Options, with_chance: bool) -> Findings:
    """Turns the sums of one batch into its findings, on the host. A feature with no usable row scores NaN."""
    block, all_rows, slot_rows = sums.block, sums.contexts.total, sums.counts.host_slot_rows
    rows, offsets = all_rows - block.hidden_rows, block.slot_offsets
    has_level_zero = ragged_sums(slot_rows, offsets) < all_rows

    def on_host(bits: Array) -> Array:
        return to_host(bits[0]) if rows.all() else np.where(rows > 0, to_host(bits[0]), np.nan)

    return Findings(
        score=on_host(labels.score(sums, options.measure, options.alpha, options.side)),
        mi=on_host(sums.information),
        entropy=on_host(sums.feature_entropy),
        rows=rows,
        levels=ragged_sums(slot_rows > 0, offsets) + has_level_zero - (block.hidden_rows > 0),
        level_terms=to_host(sums.fs[0]),
        joint_terms=to_host(sums.fsc),
        chance=on_host(sums.chance) if with_chance or options.measure == "corrected_mi" else None,
    )
