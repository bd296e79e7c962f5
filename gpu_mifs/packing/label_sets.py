"""Encodes a target that has several labels in a row."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrays import Array, numbered
from gpu_mifs._helpers.arrow import is_list, is_text, text_to_arrow, to_numpy
from gpu_mifs.binning.categories import fit_categories
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.inputs.columns import categories, plain_column


def as_label_lists(target: pa.ChunkedArray, separator: str | None) -> pa.Array | None:
    """Returns a list of labels for each row, or None for a target that has one class in each."""
    if is_list(target.type):
        return target.combine_chunks()
    if separator is None:
        return None
    if not is_text(target.type.value_type if pa.types.is_dictionary(target.type) else target.type):
        raise OptionError(f"label_separator cuts text, but the target holds {target.type}; leave it out")
    texts = target.cast(pa.large_string()).combine_chunks()
    if not pc.any(pc.match_substring(texts, separator)).as_py():
        return None
    lists = pc.split_pattern(texts, separator)
    labels = pc.utf8_trim_whitespace(lists.values)
    labels = pc.if_else(pc.is_in(labels, text_to_arrow([""])), pa.nulls(1, labels.type)[0], labels)
    return pa.ListArray.from_arrays(lists.offsets, labels, mask=lists.is_null() if lists.null_count else None)


def encode_lists(lists: pa.Array) -> tuple[Array, list[Any], Array]:
    """Returns each row's distinct codes as a ragged array, the labels by code, and the array's offsets."""
    flat = plain_column(pa.chunked_array([lists.flatten()]), "a list of labels")
    if flat.null_count == len(flat):
        raise InputError("no row has a label; check that the target is the right column")
    level_map, codes = fit_categories(categories(flat), pool_rare=False)
    labels = [
        int(own) if isinstance(own, float) and own.is_integer() else own
        for own in level_map.values.to_pylist()
    ]
    rows = np.repeat(np.arange(len(lists)), to_numpy(pc.list_value_length(lists)))
    rows, codes = np.divmod(numbered((rows * len(labels) + codes)[codes < len(labels)])[0], len(labels))
    return codes.astype(np.int32), labels, np.searchsorted(rows, np.arange(len(lists) + 1))
