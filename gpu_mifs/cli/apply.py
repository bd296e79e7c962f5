"""`apply`: a saved selection on new data."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpu_mifs._helpers.arrow import to_numpy
from gpu_mifs.binning.fitted import UNSEEN
from gpu_mifs.cli import output
from gpu_mifs.cli.messages import notice
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.execution.applying import Applied, applied
from gpu_mifs.inputs.files import list_files
from gpu_mifs.options import byte_count
from gpu_mifs.results.selection import load
from gpu_mifs.results.transform import reading_options


def apply(
    selection: str, data: str, codes: bool = False, keep: Sequence[str] = (), outputs: Sequence[str] = (),
    memory_limit: str | None = None, **reading: Any,
) -> None:  # fmt: skip
    if output.suffix_of(data) == ".json" != output.suffix_of(selection):
        raise OptionError(f"the selection comes first: gpu-mifs apply {data} {selection}")
    files = list_files(data)
    output.check_outputs(outputs, (*output.TABLE_SUFFIXES, ".npz"), [Path(selection), *files.paths])
    loaded = load(selection)
    if not len(loaded):
        raise InputError(f"{selection} keeps no feature, so there is nothing to write; select again")
    if clash := set(keep) & set(loaded.names):
        raise OptionError(f"--keep {min(clash)!r} is also the name of a kept feature; leave it out")
    if keep and ".npz" in map(output.suffix_of, outputs):
        raise OptionError("--keep carries columns from a table to a table; leave it out")
    limit = None if memory_limit is None else byte_count("memory_limit", memory_limit)
    result = applied(
        loaded,
        files,
        codes,
        list(dict.fromkeys(keep)),
        reading_options(loaded, reading).changed(memory_limit=limit),
    )
    if codes:
        _note_unseen_levels(result)
    rows = result.rows
    for path in output.destinations(outputs):
        if path is not None and output.suffix_of(path) == ".npz":
            output.write_matrix(lambda: (kept for kept, _ in result.chunks(as_cells=False)), path)
        else:
            output.emit_chunks(
                f"{rows:,} rows, {len(loaded):,} features", _tables(result, loaded.names), rows, path
            )


def _tables(result: Applied, names: list[str]) -> Iterator[pa.Table]:
    for kept, carried in result.chunks(as_cells=True):
        table = kept if isinstance(kept, pa.Table) else output.matrix_table(kept, names, result.rows)
        for name, column in carried.items():
            table = table.append_column(name, column)
        yield table


def _note_unseen_levels(result: Applied) -> None:
    unseen = Counter[str]()
    for kept, _ in result.chunks(as_cells=False):
        if not isinstance(kept, pa.Table):
            return
        for name, column in zip(kept.column_names, kept.columns, strict=True):
            unseen[name] += sum(int((to_numpy(chunk) == UNSEEN).sum()) for chunk in column.chunks)
    for name, rows in (+unseen).items():
        notice(f"{name!r} has a level that the fit never met in {rows:,} of {result.rows:,} rows")
