"""One ranking from the scores of several tables."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from gpu_mifs._helpers.arrays import offsets_of
from gpu_mifs.binning.fitted import FittedBins
from gpu_mifs.inputs.source import Schema
from gpu_mifs.packing.packed import Fit
from gpu_mifs.results.scores import Scores
from gpu_mifs.stats.ranking import lowest_tie
from gpu_mifs.stats.scoring import ABOUT_WORDS


def best_of(scored: Mapping[str, Scores]) -> Scores:
    """A repeated name keeps its best score. A tie goes to the earlier table, and NaN loses."""
    parts = list(scored.values())
    fits, first = [part._fit for part in parts], parts[0]
    labels = list(dict.fromkeys(label for fit in fits for label in fit.labels))
    code_of = {label: code for code, label in enumerate(labels)}
    findings = []
    for origin, part in scored.items():
        found = dict.fromkeys(ABOUT_WORDS, np.full(len(part), -1)) | part._found
        codes = np.array([*(code_of[label] for label in part._fit.labels), -1])
        found["top_class"] = codes[found["top_class"]]
        findings.append(found | {"origin": np.full(len(part), origin, object)})
    columns = {name for part in parts for name in part._found} | {"origin"}
    stacked = {name: np.concatenate([found[name] for found in findings]) for name in columns}

    names = [name for part in parts for name in part.names]
    feature_of = {name: feature for feature, name in enumerate(dict.fromkeys(names))}
    feature = np.array([feature_of[name] for name in names])
    best = np.full(len(feature_of), np.nan)
    np.fmax.at(best, feature, stacked["score"])
    floor = lowest_tie(best, 1.0 if first.options["alpha"] == 1 else best)[feature]
    contenders = np.flatnonzero((stacked["score"] >= floor) | np.isnan(floor))
    winners = contenders[np.unique(feature[contenders], return_index=True)[1]]

    table_of = np.searchsorted(offsets_of(list(map(len, parts))), winners, side="right") - 1
    dates = {
        name: fits[table].schema.dates[name]
        for name, table in zip(feature_of, table_of, strict=True)
        if name in fits[table].schema.dates
    }
    schema = Schema("text" if first._fit.schema.kind == "text" else "table", list(feature_of), dates)
    bins = FittedBins.joined([fit.bins for fit in fits]).take(winners)
    fit = Fit(schema, bins, labels, sum(fit.rows_left_out for fit in fits), first._fit.options)
    merged = Scores(
        fit, {name: values[winners] for name, values in stacked.items()}, first.options, first.backend
    )

    repeated = np.flatnonzero(np.bincount(feature)[feature] > 1)
    repeated = repeated[np.argsort(feature[repeated], kind="stable")]
    merged.collisions = pa.table({
        "feature": pa.array([names[row] for row in repeated], pa.string()),
        "origin": pa.array(stacked["origin"][repeated], pa.string()),
        "score": stacked["score"][repeated],
        "won": winners[feature[repeated]] == repeated,
    })  # fmt: skip
    return merged
