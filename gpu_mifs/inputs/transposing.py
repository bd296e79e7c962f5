"""Turns an input whose rows are features, as gene tables are, into one whose rows are samples."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from gpu_mifs._helpers.arrow import is_text, to_arrow
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.cells.arrays import as_text, unstack
from gpu_mifs.inputs.columns import is_number
from gpu_mifs.inputs.containers import is_table
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.names import require_columns, require_unique


def transposed(dataset: Dataset, reading: Reading, is_raw: bool) -> Dataset:
    """A table's first column, or its only one of text, names its features. Raw cells have no types yet."""
    if not is_table(table := dataset.features):
        return replace(dataset, features=table.T, names=None)
    if len(texts := [place for place, kind in enumerate(table.schema.types) if is_text(kind)]) == 1:
        # pandas stores its index last.
        table = table.select(list(dict.fromkeys([*texts, *range(table.num_columns)])))
    if table.num_columns < 2 or table.column(0).null_count or pa.types.is_floating(table.column(0).type):
        raise InputError("to be transposed, a table needs its features' names in its first column")
    names = [name.strip() for name in as_text(table.column(0), table.column_names[0]).to_pylist()]
    require_unique(names)
    dataset = replace(dataset, row_names=table.column_names[1:])
    samples, kinds = table.columns[1:], set(table.schema.types[1:])
    if all(map(is_number, kinds)):
        samples = samples if len(kinds) == 1 else [own.cast(pa.float64()) for own in samples]
    elif len(kinds) > 1 or not is_text(*kinds):
        samples = [as_text(own, name) for own, name in zip(samples, table.column_names[1:], strict=True)]
    cells = pa.chunked_array([chunk for own in samples for chunk in own.chunks]).combine_chunks()
    order = np.arange(len(cells)).reshape(len(samples), len(names)).T.ravel()
    table = pa.Table.from_arrays(unstack(pa.chunked_array([cells.take(to_arrow(order))]), len(names)), names)
    require_columns(names, [*(reading.columns or ()), *reading.csv.categories])
    table = table if reading.columns is None else table.select(list(reading.columns))
    dataset = replace(dataset, features=table, traits=replace(dataset.traits, not_features={}))
    if not is_raw:
        return dataset
    from gpu_mifs.inputs.delimited.reader import typed_cells

    return replace(typed_cells([dataset], reading, dataset.traits), row_names=dataset.row_names)
