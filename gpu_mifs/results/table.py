"""A result's Arrow table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_mifs._helpers.arrays import Array
from gpu_mifs._helpers.arrow import text_to_arrow, to_arrow
from gpu_mifs.packing.group import Fit
from gpu_mifs.stats.findings import Findings, in_effective_rows


def feature_table(
    fit: Fit, found: Findings, indices: Array, steps: Mapping[str, Array], options: Mapping[str, Any]
) -> pa.Table:
    """Makes a row for each of `indices`. `steps` are the columns of a greedy run, in that order."""
    bins, found = fit.bins.take(indices), in_effective_rows(found, fit.unit)
    labels, label_of = bins.labels()
    columns = {
        "feature": text_to_arrow(names_at(fit.schema.names, indices)),
        "index": to_arrow(indices.astype(np.int64)),
        "score": to_arrow(steps["score"] if "score" in steps else found.score[indices]),
        "rows": to_arrow(found.rows[indices]),
        "levels": to_arrow(found.levels[indices]),
        "bins": text_to_arrow(labels).take(to_arrow(label_of)),
    }
    columns |= {name: to_arrow(values) for name, values in steps.items()}
    is_mi = options["measure"] == "mi" and options["alpha"] == 1
    for name, everyone in (({} if is_mi else {"mi": found.mi}) | found.further_columns()).items():
        values = everyone[indices]
        columns[name] = text_to_arrow(values.tolist()) if values.dtype == object else to_arrow(values)
    if found.words is not None:
        present = found.words.present[indices].astype(np.int64)
        columns["present"] = to_arrow(present, present >= 0)
        top_class = found.words.top_class[indices]
        columns["top_class"] = _labels(fit.labels).take(to_arrow(top_class.clip(0), top_class >= 0))
        columns |= {
            name: to_arrow(getattr(found.words, name)[indices], present >= 0)
            for name in ("rate", "rate_elsewhere")
        }
    columns["entropy"] = to_arrow(found.entropy[indices])
    cuts, offsets, is_cut = bins.cuts()
    columns["cuts"] = pa.ListArray.from_arrays(
        to_arrow(offsets.astype(np.int32)), to_arrow(cuts), mask=to_arrow(~is_cut)
    )
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def names_at(names: Sequence[str], indices: Array) -> list[str]:
    names = list(names) if 8 * len(indices) > len(names) else names  # lazy names are faster in bulk
    return [names[index] for index in indices.tolist()]


def _labels(labels: list[Any]) -> pa.Array:
    if (
        len(set(map(type, labels))) > 1
        or isinstance(labels[0], str)
        or (values := np.array(labels)).dtype == object
    ):
        return text_to_arrow(list(map(str, labels)))
    return to_arrow(values)
