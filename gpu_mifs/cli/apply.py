"""`apply`: a saved selection on new data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpu_mifs._helpers.arrow import to_numpy
from gpu_mifs.binning.fitted import UNSEEN
from gpu_mifs.cli import output
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.inputs.files import read_files, shard_paths
from gpu_mifs.options import INPUT, Options
from gpu_mifs.results.saved import load


def apply(
    selection: str, data: str, codes: bool = False, keep: Sequence[str] = (), outputs: Sequence[str] = (),
    **reading: Any,
) -> None:  # fmt: skip
    if output.suffix_of(data) == ".json":
        raise OptionError(f"the selection comes first: gpu-mifs apply {data} {selection}")
    output.check_outputs(outputs, (*output.TABLE_SUFFIXES, ".npz"), [Path(selection), *shard_paths(data)])
    loaded = load(selection)
    if not len(loaded):
        raise InputError(f"{selection} keeps no feature, so there is nothing to write; select again")
    kept = loaded.transform(data, codes=codes, **reading)
    carried = _carried(data, keep, loaded.names, outputs, reading) if keep else {}
    if codes and isinstance(kept, pa.Table):
        for name, column in zip(kept.column_names, kept.columns, strict=True):
            if unseen := sum(int((to_numpy(chunk) == UNSEEN).sum()) for chunk in column.chunks):
                output.notice(
                    f"{name!r} has a level that the fit never met in {unseen:,} of {len(kept):,} rows"
                )
    for path in output.destinations(outputs):
        if path is not None and output.suffix_of(path) == ".npz":
            output.write_matrix(kept, path)
            continue
        table = kept if isinstance(kept, pa.Table) else output.matrix_table(kept, loaded.names)
        for name, column in carried.items():
            table = table.append_column(name, column)
        output.emit(f"{len(table):,} rows, {len(loaded):,} features", table, path)


def _carried(
    data: str, keep: Sequence[str], features: list[str], outputs: Sequence[str], reading: dict[str, Any]
) -> dict[str, Any]:
    """The columns that go through as they are, such as an ID or the target."""
    if clash := set(keep) & set(features):
        raise OptionError(f"--keep {min(clash)!r} is also the name of a kept feature; leave it out")
    csv = Options.parse(reading, [INPUT], "apply").csv
    table = read_files(shard_paths(data), csv, as_text=keep, columns=keep).features
    if not isinstance(table, pa.Table) or ".npz" in map(output.suffix_of, outputs):
        raise OptionError("--keep carries columns from a table to a table; leave it out")
    return {name: table[name] for name in keep}
