"""Every feature against the target: count, reduce, and gather what a result shows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, to_host
from gpu_mifs.binning.fitted import Cuts, Rule
from gpu_mifs.counting.batch import Levelled
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.options import Options
from gpu_mifs.packing.blocks import Block, Counts
from gpu_mifs.packing.group import FeatureGroup
from gpu_mifs.stats import labels
from gpu_mifs.stats.findings import Findings, LaterWords, WordFindings, gathered
from gpu_mifs.stats.measures import Sums

NO_WORDS = np.empty(0, np.int64)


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
            make = partial(
                _words, *_top_classes(block, overall, words, classes), classes.class_rows, classes.total
            )
            about_words.append((_features_at(block, words), LaterWords(make)))
    return gathered(scored, group.shape[1])._replace(later_words=gathered(about_words, group.shape[1]))


def score_each_class(group: FeatureGroup, options: Options) -> dict[int, Findings]:
    """Scores every feature for each class against the rest, from one count. The keys are class codes."""
    classes, xp, features = group.classes, group.backend.xp, group.shape[1]
    codes = np.flatnonzero(classes.host_totals[: len(group.fit.labels)]).tolist()
    scored, about_words = ({code: list[tuple[Array, Any]]() for code in codes} for _ in range(2))
    for block, counts, is_scored, words in _counted(group, True):
        if len(words):
            tops = _top_classes(block, counts, words, classes)
            present, top_class, *_ = _words(*tops, classes.class_rows, classes.total)
        for code in codes:
            sums = labels.against_rest(Sums(block, classes, counts), code)
            if is_scored:
                scored[code].append((block.features, _findings(sums, options, False)))
            if len(words):
                in_class = to_host(sums.counts.class_rows(xp.asarray(block.slot_offsets[words]))[:, 1])
                rates = _rates(in_class, present, classes.host_totals[code], classes.total)
                about_words[code].append((block.features[words], WordFindings(present, top_class, *rates)))
    return {
        code: gathered(scored.pop(code), features).with_words(gathered(about_words.pop(code), features))
        for code in codes
    }


def _counted(group: FeatureGroup, with_words: bool) -> Iterator[tuple[Block, Counts, bool, Array]]:
    """Counts the features in batches. Yields a batch, its tables, whether to score them, and its words.

    The words are the places in the batch of features whose first slot means "not zero". A sparse feature that
    is not binned by presence comes twice: once to be scored, and once as a word.
    """
    for whole in group.blocks:
        twin = whole.by_presence()
        for block, _, counts in whole.count():
            yield block, counts, True, _by_presence(group, block) if with_words and twin is None else NO_WORDS
        if with_words and twin:
            for block, _, counts in twin.count():
                yield block, counts, False, np.arange(len(block))


def _by_presence(group: FeatureGroup, block: Block) -> Array:
    """Returns the places in a batch of the features that are binned by presence."""
    if all(isinstance(part, Cuts) and part.presence for part in group.fit.bins.parts):
        return np.arange(len(block))
    return np.flatnonzero(group.fit.bins.take(block.features).gather("rules") == Rule.PRESENCE)


def _features_at(block: Block, places: Array) -> Array:
    return block.features if len(places) == len(block) else block.features[places]


def _top_classes(block: Block, counts: Counts, words: Array, classes: Contexts) -> tuple[Array, Array, Array]:
    """Returns the rows of some words, the class that each has most evidence for, and its rows there."""
    slots = slice(None) if len(words) == block.slot_count else block.slot_offsets[words]
    top, top_rows = counts.top_classes(block.backend.terms(classes.total))
    return counts.host_slot_rows[slots], to_host(top)[slots], to_host(top_rows)[slots]


def _words(present: Array, top: Array, top_rows: Array, class_rows: Array, rows: int) -> WordFindings:
    present, class_rows = present.astype(np.int64), class_rows[top]
    # A word that is equally frequent in all classes speaks for none.
    leans = top_rows.astype(np.int64) * rows > present * class_rows
    rates = (np.where(leans, rate, present / rows) for rate in _rates(top_rows, present, class_rows, rows))
    return WordFindings(present, np.where(leans, top, -1).astype(np.int32), *rates)


def _rates(in_class: Array, present: Array, class_rows: Array, rows: int) -> tuple[Array, Array]:
    """Returns the share of a class's rows that hold each word, and the share of all other rows."""
    elsewhere = (present - in_class) / np.maximum(rows - class_rows, 1)
    return in_class / np.maximum(class_rows, 1), elsewhere


def _findings(sums: Sums, options: Options, with_chance: bool) -> Findings:
    """Turns the sums of one batch into its findings, on the host. A feature with no usable row scores NaN."""
    block, all_rows = sums.block, sums.contexts.total
    rows, any_hidden = all_rows - block.hidden_rows, block.slots.any_hidden

    def levels_with_rows(own: Levelled, slot_rows: Array) -> Array:
        return np.add(own.by_feature(slot_rows > 0), own.by_feature(slot_rows) < all_rows, dtype=np.int64)

    def on_host(bits: Array) -> Array:
        return np.where(rows > 0, to_host(bits[0]), np.nan) if any_hidden else to_host(bits[0])

    levels = block.from_margins(sums.counts, levels_with_rows)
    return Findings(
        score=on_host(labels.score(sums, options.measure, options.alpha, options.side)),
        mi=on_host(sums.information),
        entropy=on_host(sums.feature_entropy),
        rows=rows,
        levels=levels - (block.hidden_rows > 0) if any_hidden else levels,
        level_terms=to_host(sums.fs[0]),
        joint_terms=to_host(sums.fsc),
        chance=on_host(sums.chance) if with_chance or options.measure == "corrected_mi" else None,
    )
