"""Packs the columns of a table. Numbers of one type are binned together, as a matrix would be."""

from dataclasses import replace

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs._helpers.arrow import to_arrow
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.categories import fit_categories
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.inputs.columns import Column, categories
from gpu_mifs.packing.blocks import empty_codes
from gpu_mifs.packing.dense import feature_batches, pack_values, storage_for
from gpu_mifs.packing.pieces import Piece
from gpu_mifs.packing.specs import Specs


def pack_table(
    backend: Backend, columns: list[Column], rows: Array | None, specs: Specs, classes: Contexts
) -> list[Piece]:
    row_count = len(columns[0].data if rows is None else rows)
    byte_codes = empty_codes(backend, len(columns), row_count)

    def kept(feature: int) -> Column:
        column = columns[feature]
        return column if rows is None else replace(column, data=column.data.take(to_arrow(rows)))

    def pack_numbers(features: Array) -> list[Piece]:
        values, missing = np.empty((len(features), row_count), columns[features[0]].dtype), None
        for place, feature in enumerate(features.tolist()):
            if (mask := kept(feature).numbers(values[place])[1]) is not None:
                missing = np.zeros(values.shape, bool) if missing is None else missing
                missing[place] = mask
        return pack_values(backend, byte_codes, backend.upload(values), features, specs, classes, missing)

    def pack_category(features: Array) -> list[Piece]:
        data = categories(kept(features[0]).data)
        level_map, codes = fit_categories(data, specs.of(features[0]).rule == "auto", classes.weights)
        stored = storage_for(backend, byte_codes, features, codes.dtype)
        stored.layout.codes[int(stored.columns[0]), :row_count] = backend.upload(codes)
        return [Piece(features, level_map, [stored])]

    alike: dict[object, list[int]] = {}
    tasks = []
    for feature, column in enumerate(columns):
        if column.is_number:
            alike.setdefault((column.data.type, column.part, column.data.null_count > 0), []).append(feature)
        else:
            tasks.append((pack_category, np.array([feature])))
    for features in map(np.array, alike.values()):
        itemsize = 2 * columns[features[0]].dtype.itemsize  # these batches are copies, so keep them smaller
        tasks += [
            (pack_numbers, features[batch])
            for batch in feature_batches(backend, len(features), row_count, itemsize, False)
        ]
    return [piece for pieces in backend.map(lambda task: task[0](task[1]), tasks) for piece in pieces]


def missing_in_table(columns: list[Column]) -> tuple[Array, Array]:
    """Whether each row lacks a value, and how many each feature lacks."""
    rows, features = np.zeros(len(columns[0].data), bool), []
    for column in columns:
        missing = column.missing()
        rows |= missing
        features.append(np.count_nonzero(missing))
    return rows, np.array(features)
