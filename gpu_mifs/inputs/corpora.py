"""Documents as people keep them: a folder for each class, fastText's lines, or one document a line.

Each gives a table with the columns `text` and, but for plain lines, `label`.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrays import batches_within
from gpu_mifs._helpers.arrow import text_to_arrow
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.cells.rules import cleaned
from gpu_mifs.inputs.chunks import LoadedTable
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.encoding import encoding_in, encoding_of
from gpu_mifs.inputs.files import LABEL, TEXT, Files, in_subfolders, size_of
from gpu_mifs.inputs.names import require_columns
from gpu_mifs.inputs.opening import line_blocks, naming_faults, open_bytes
from gpu_mifs.inputs.traits import NO_TRAITS
from gpu_mifs.inputs.unify import joined

_BYTES_PER_BYTE, _BLOCK_BYTES, _LEAST_BLOCK_BYTES = 8, 2**23, 2**12
_LABELLED = r"^\s*(?P<label>(?:__label__[^\s\pZ]+(?:[\s\pZ]+|$))*)(?P<text>.*)$"


def read(files: Files, reading: Reading) -> Dataset:
    if not (parts := [chunk.load() for chunk in chunks(files, reading, 2 * _BYTES_PER_BYTE * _BLOCK_BYTES)]):
        raise InputError(f"{files.paths[0]} is empty")
    return joined(parts)


def chunks(files: Files, reading: Reading, budget: int) -> Iterator[LoadedTable]:
    size = min(max(budget // 2 // _BYTES_PER_BYTE, _LEAST_BLOCK_BYTES), _BLOCK_BYTES)
    for part in (_in_folders if files.format == "class folders" else _in_lines)(files, reading, size):
        require_columns(part.features.column_names, reading.columns or ())
        yield LoadedTable(
            replace(part, features=part.features.select(reading.columns or part.features.column_names))
        )


def bytes_once_read(files: Files, reading: Reading) -> float | None:
    return (size := files.plain_size()) and 4 * size


def _in_folders(files: Files, reading: Reading, size: int) -> Iterator[Dataset]:
    paths = in_subfolders(
        files.paths, files.root
    )  # a file beside the folders, such as a README, has no class
    for batch in batches_within(np.array([size_of(path) + 1 for path in paths]), size):
        texts, traits = [], NO_TRAITS
        for path in paths[batch]:
            with naming_faults(path), open_bytes(path) as file:
                own = encoding_in(content := file.read(), path, reading)
                texts.append(content.decode(own.encoding or "utf-8-sig"))
            # Each file has an encoding of its own, so one is not saved for the next.
            traits |= replace(own, encoding=None)
        labels = [Path(os.path.abspath(path)).relative_to(files.root).parts[0] for path in paths[batch]]
        table = pa.Table.from_arrays([text_to_arrow(texts), text_to_arrow(labels)], [TEXT, LABEL])
        yield Dataset(table, origin=str(files.root), traits=traits)


def _in_lines(files: Files, reading: Reading, size: int) -> Iterator[Dataset]:
    for path in files.paths:
        traits = encoding_of(path, reading)
        with naming_faults(path):
            for _, block in line_blocks(path, size, traits.encoding, "strict"):
                lines = pc.split_pattern(text_to_arrow([block.decode().removesuffix("\n")]), "\n").flatten()
                table = (
                    _labelled(lines) if files.format == "fastText" else pa.Table.from_arrays([lines], [TEXT])
                )
                yield Dataset(table, origin=str(path), traits=traits)


def _labelled(lines: pa.Array) -> pa.Table:
    """Takes the labels off the start of each line that is not blank. Several stay joined by a space."""
    labels, texts = pc.extract_regex(
        lines.filter(pc.match_substring_regex(lines, r"\S")), _LABELLED
    ).flatten()
    labels = pc.utf8_trim_whitespace(pc.replace_substring_regex(labels, r"[\s\pZ]*__label__", " "))
    [labels] = cleaned([pa.chunked_array([labels])], [""])
    return pa.Table.from_arrays([texts, labels], [TEXT, LABEL])
