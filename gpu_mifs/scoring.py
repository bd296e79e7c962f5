"""Every feature against the target: count, reduce, and gather what a result shows."""

from collections.abc import Iterable

import numpy as np

from gpu_mifs import measures
from gpu_mifs.arrays import Array, ragged_sums, to_host
from gpu_mifs.binning.fitted import Rule
from gpu_mifs.chance import expected_information
from gpu_mifs.counting.block import Block, Counts
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.measures import Sums
from gpu_mifs.options import Options
from gpu_mifs.packing.packed import Packed

# Host arrays in column order: score, mi, entropy, rows and levels; f and fc, the sums that greedy
# criteria build on; present and top_class where a feature is binned by presence; chance where it was
# asked for; and the results of a permutation test.
Findings = dict[str, Array]

CHANCE_NOISE = 1e-13  # a corrected score this small is rounding, as when every row is a level


def score_features(packed: Packed, options: Options, chance_in_tables: bool = False) -> Findings:
    with_chance = chance_in_tables and packed.fit.schema.kind == "table" and options.alpha == 1
    by_presence = packed.fit.bins.gather("rules") == Rule.PRESENCE
    parts = []
    for block, _, counts in packed.count(packed.classes):
        sums, slot_rows = Sums(block, packed.classes, counts), to_host(counts.slot_rows())
        found = _findings(sums, slot_rows, options, with_chance)
        parts.append((block.features, found | _presence(block, counts, slot_rows, by_presence)))
    return gathered(parts, packed.shape[1])


def score_each_class(packed: Packed, options: Options) -> dict[int, Findings]:
    """Each class against the rest, from one count."""
    classes, xp = packed.classes, packed.backend.xp
    by_presence = packed.fit.bins.gather("rules") == Rule.PRESENCE
    parts: dict[int, list[tuple[Array, Findings]]] = {
        code: [] for code in np.flatnonzero(to_host(classes.totals)).tolist()
    }
    for block, _, counts in packed.count(classes):
        slot_rows = counts.slot_rows()
        presence = _presence(block, counts, to_host(slot_rows), by_presence)
        for code, own in parts.items():
            two_classes = Contexts.of(xp, classes.cells == code, 2)
            sums = Sums(block, two_classes, counts.against_rest(code, slot_rows))
            own.append((block.features, _findings(sums, to_host(slot_rows), options, False) | presence))
    return {code: gathered(own, packed.shape[1]) for code, own in parts.items()}


def _presence(block: Block, counts: Counts, slot_rows: Array, by_presence: Array) -> Findings:
    if not by_presence.any():
        return {}
    # A presence feature's first slot is "not zero". Other features may have no slot at all.
    first = np.where(by_presence[block.features], block.slot_offsets[:-1], block.slots.total)
    top_classes = to_host(counts.top_classes())
    return {"present": np.append(slot_rows, -1)[first], "top_class": np.append(top_classes, 0)[first]}


def _findings(sums: Sums, slot_rows: Array, options: Options, with_chance: bool) -> Findings:
    block, all_rows = sums.block, sums.contexts.rows
    rows, offsets = all_rows - block.hidden_rows, block.slot_offsets
    has_level_zero = ragged_sums(slot_rows, offsets) < all_rows
    found = {
        "score": to_host(measures.score(sums, options.measure, options.alpha, options.side)[0]),
        "mi": to_host(sums.information[0]),
        "entropy": to_host(sums.feature_entropy[0]),
    }
    if with_chance or options.measure == "corrected_mi":
        found["chance"] = expected_information(block, sums.contexts, sums.counts, slot_rows)
    if options.measure == "corrected_mi":
        corrected = found["mi"] - found["chance"]
        found["score"] = np.where(abs(corrected) > CHANCE_NOISE, corrected, 0.0)
    if not rows.all():
        found = {name: np.where(rows > 0, values, np.nan) for name, values in found.items()}
    levels = ragged_sums(slot_rows > 0, offsets) + has_level_zero - (block.hidden_rows > 0)
    return found | {"rows": rows, "levels": levels, "f": to_host(sums.fs[0]), "fc": to_host(sums.fsc[0])}


def gathered(parts: Iterable[tuple[Array, Findings]], features: int) -> Findings:
    whole: Findings = {}
    for indices, found in parts:
        for name, values in found.items():
            if name not in whole:
                whole[name] = np.full(features, -1, values.dtype)  # blocks with no presence have no `present`
            whole[name][indices] = values
    return whole
