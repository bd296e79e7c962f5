"""Every feature against the target: count, reduce, and gather what a result shows."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpu_mifs._helpers.arrays import Array, ragged_sums, to_host
from gpu_mifs._helpers.memory import SURELY_FITS, free_host_bytes
from gpu_mifs.binning.fitted import Rule
from gpu_mifs.counting.block import Block, Counts
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.errors import OptionError
from gpu_mifs.options import Options
from gpu_mifs.packing.packed import Packed
from gpu_mifs.stats import measures
from gpu_mifs.stats.measures import Sums

# Host arrays in column order: score, mi, entropy, rows and levels; f and fc, the sums that greedy
# criteria build on; ABOUT_WORDS, which are -1 for other features;
# chance where it was asked for; and the results of a permutation test.
Findings = dict[str, Array]
ABOUT_WORDS = ("present", "top_class", "rate", "rate_elsewhere")
BYTES_PER_CLASS_SCORE = 80  # the findings about one feature and one class


def score_features(packed: Packed, options: Options, chance_in_tables: bool = False) -> Findings:
    """Counts every feature against the classes, and returns the scores with all that a result shows.

    With `chance_in_tables`, the columns of a table get `chance` under any Shannon measure.
    """
    with_chance = chance_in_tables and packed.fit.schema.kind == "table" and options.alpha == 1
    parts = []
    for block, counts, is_scored, words in _counted(packed):
        if is_scored:
            sums = Sums(block, packed.classes, counts)
            parts.append((block.features, _findings(sums, options, with_chance)))
        if len(words):
            found, top_rows = _top_classes(block, counts, words, packed.classes)
            class_rows, even = packed.classes.host_totals[found["top_class"]], found["top_class"] < 0
            rates = _rates(top_rows, found["present"], class_rows, packed.classes.rows)
            for rate in rates.values():
                rate[even] = found["present"][even] / packed.classes.rows
            parts.append((block.features[words], found | rates))
    return gathered(parts, packed.shape[1])


def require_room_for_classes(classes: int, features: int, options: Options) -> None:
    """Refuses `score_classes` before it counts, if its result would not fit in memory."""
    needed = BYTES_PER_CLASS_SCORE * classes * features
    if needed > SURELY_FITS and needed > (room := min(options.memory_limit or needed, free_host_bytes())):
        raise OptionError(
            f"the scores of {features:,} features for each of {classes:,} classes take "
            f"{needed / 1e6:,.0f} MB, but {room / 1e6:,.0f} MB may be used; raise memory_limit, or use "
            "score, whose top_class names each word's class"
        )


def score_each_class(packed: Packed, options: Options) -> dict[int, Findings]:
    """Scores every feature for each class against the rest, from one count. The keys are class codes."""
    classes, xp = packed.classes, packed.backend.xp
    parts: dict[int, list[tuple[Array, Findings]]] = {
        code: [] for code in np.flatnonzero(classes.host_totals).tolist()
    }
    for block, counts, is_scored, words in _counted(packed):
        about_words = _top_classes(block, counts, words, classes)[0] if len(words) else {}
        for code, own in parts.items():
            tables = counts.against_rest(code)
            if is_scored:
                sums = Sums(block, Contexts.of(xp, classes.cells == code, 2), tables)
                own.append((block.features, _findings(sums, options, False)))
            if len(words):
                in_class = to_host(tables.class_rows(xp.asarray(block.slot_offsets[words]))[:, 1])
                rates = _rates(in_class, about_words["present"], classes.host_totals[code], classes.rows)
                own.append((block.features[words], about_words | rates))
    return {code: gathered(own, packed.shape[1]) for code, own in parts.items()}


def _counted(packed: Packed) -> Iterator[tuple[Block, Counts, bool, Array]]:
    """Counts the features in batches. Yields a batch, its tables, whether to score them, and its words.

    The words are the places in the batch of features whose first slot means "not zero". A sparse feature that
    is not binned by presence comes twice: once to be scored, and once as a word.
    """
    by_presence = packed.fit.bins.gather("rules") == Rule.PRESENCE
    for whole in packed.blocks:
        has_twin = getattr(whole.layout, "presence", None) is not None
        for block, _, counts in whole.count(packed.classes):
            yield block, counts, True, np.flatnonzero(by_presence[block.features] & (not has_twin))
        if twin := whole.by_presence():
            for block, _, counts in twin.count(packed.classes):
                yield block, counts, False, np.arange(len(block))


def _top_classes(block: Block, counts: Counts, words: Array, classes: Contexts) -> tuple[Findings, Array]:
    """Returns `present` and `top_class` for the `words` of a batch, and their rows in that class."""
    slots = slice(None) if len(words) == block.slots.total else block.slot_offsets[words]
    top, top_rows = (to_host(own)[slots] for own in counts.top_classes(block.backend.terms(classes.rows)))
    present = to_host(counts.slot_rows)[slots].astype(np.int64)
    # A word that is equally frequent in all classes speaks for none.
    leans = top_rows.astype(np.int64) * classes.rows > present * classes.host_totals[top]
    return {"present": present, "top_class": np.where(leans, top, -1).astype(np.int32)}, top_rows


def _rates(in_class: Array, present: Array, class_rows: Array, rows: int) -> Findings:
    """Returns the share of a class's rows that hold each word, and the share of all other rows."""
    elsewhere = (present - in_class) / np.maximum(rows - class_rows, 1)
    return {"rate": in_class / np.maximum(class_rows, 1), "rate_elsewhere": elsewhere}


def _findings(sums: Sums, options: Options, with_chance: bool) -> Findings:
    """Turns the sums of one batch into its findings, on the host. A feature with no usable row scores NaN."""
    block, all_rows, slot_rows = sums.block, sums.contexts.rows, to_host(sums.counts.slot_rows)
    rows, offsets = all_rows - block.hidden_rows, block.slot_offsets
    has_level_zero = ragged_sums(slot_rows, offsets) < all_rows
    found = {
        "score": to_host(measures.score(sums, options.measure, options.alpha, options.side)[0]),
        "mi": to_host(sums.information[0]),
        "entropy": to_host(sums.feature_entropy[0]),
    }
    if with_chance or options.measure == "corrected_mi":
        found["chance"] = to_host(sums.chance[0])
    if not rows.all():
        found = {name: np.where(rows > 0, values, np.nan) for name, values in found.items()}
    levels = ragged_sums(slot_rows > 0, offsets) + has_level_zero - (block.hidden_rows > 0)
    return found | {"rows": rows, "levels": levels, "f": to_host(sums.fs[0]), "fc": to_host(sums.fsc[0])}


def gathered(parts: Iterable[tuple[Array, Findings]], features: int) -> Findings:
    """Merges findings into column order. Each part is some features' indices and the findings about them."""
    whole: Findings = {}
    for indices, found in parts:
        if len(indices) == features and (indices[1:] > indices[:-1]).all():
            whole |= found
            continue
        for name, values in found.items():
            if name not in whole:
                whole[name] = np.full(features, -1, values.dtype)  # blocks with no presence have no `present`
            whole[name][indices] = values
    return whole
