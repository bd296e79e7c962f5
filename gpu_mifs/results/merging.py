"""One ranking from the scores of several tables."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gpu_mifs._helpers.arrays import offsets_of
from gpu_mifs.binning.fitted import FittedBins
from gpu_mifs.counting.steps import lowest_tie
from gpu_mifs.inputs.schema import joined_schemas
from gpu_mifs.packing.group import Fit
from gpu_mifs.results.scores import Scores
from gpu_mifs.stats.findings import about, gathered, in_effective_rows


def best_of(scored: Mapping[str, Scores]) -> Scores:
    """A repeated name keeps its best score. A tie goes to the earlier table, and NaN loses."""
    parts = list(scored.values())
    fits, first = [part._fit for part in parts], parts[0]
    labels = list(dict.fromkeys(label for fit in fits for label in fit.labels))
    code_of = {label: code for code, label in enumerate(labels)}
    starts, findings = offsets_of(list(map(len, parts))), []
    for (origin, part), start in zip(scored.items(), starts, strict=False):
        found, codes = part._found, np.array([*(code_of[label] for label in part._fit.labels), -1])
        words = found.words and found.words._replace(top_class=codes[found.words.top_class])
        found = in_effective_rows(found.with_words(words), part._fit.unit)
        findings.append(
            (
                start + np.arange(len(part)),
                found._replace(origin=np.full(len(part), origin, object)),
            )
        )
    stacked = gathered(findings, starts[-1])

    names = [name for part in parts for name in part.names]
    feature_of = {name: feature for feature, name in enumerate(dict.fromkeys(names))}
    feature = np.array([feature_of[name] for name in names])
    best = np.full(len(feature_of), np.nan)
    np.fmax.at(best, feature, stacked.score)
    floor = lowest_tie(best, 1.0 if first.options["alpha"] == 1 else best)[feature]
    contenders = np.flatnonzero((stacked.score >= floor) | np.isnan(floor))
    winners = contenders[np.unique(feature[contenders], return_index=True)[1]]

    table_of = np.searchsorted(starts, winners, side="right") - 1
    places = (winners - starts[table_of]).tolist()
    origins = {
        name: origin
        for name, table, place in zip(feature_of, table_of.tolist(), places, strict=True)
        if (origin := fits[table].schema.origin(place, name))
    }
    whole = joined_schemas([fit.schema for fit in reversed(fits)])
    kind = whole.kind if whole.kind in ("text", "vectors") else "table"
    schema = replace(whole, kind=kind, names=list(feature_of), derived=origins)
    bins = FittedBins.joined([fit.bins for fit in fits]).take(winners)
    fit = Fit(schema, bins, labels, sum(fit.rows_left_out for fit in fits), first._fit.options)
    merged = Scores(fit, about(stacked, winners), first.options, first.backend)

    repeated = np.flatnonzero(np.bincount(feature)[feature] > 1)
    repeated = repeated[np.argsort(feature[repeated], kind="stable")]
    merged.collisions = pa.table({
        "feature": pa.array([names[row] for row in repeated], pa.string()),
        "origin": pa.array(stacked.origin[repeated], pa.string()),
        "score": stacked.score[repeated],
        "won": winners[feature[repeated]] == repeated,
    })  # fmt: skip
    return merged
