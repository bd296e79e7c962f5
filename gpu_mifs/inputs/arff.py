"""Weka's ARFF files, dense and sparse.

Arrow splits the rows. SciPy's reader takes neither sparse rows nor strings, and liac-arff is not kept up.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrays import Array, offsets_of
from gpu_mifs._helpers.arrow import filled, text_to_arrow, to_arrow, to_numpy
from gpu_mifs.errors import InputError, one_line
from gpu_mifs.inputs.cells.arrays import in_parallel, matches
from gpu_mifs.inputs.chunks import LoadedTable
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.delimited.options import DATE_ORDERS
from gpu_mifs.inputs.encoding import encoding_of
from gpu_mifs.inputs.files import Files
from gpu_mifs.inputs.names import require_columns, require_unique
from gpu_mifs.inputs.opening import line_blocks, naming_faults
from gpu_mifs.inputs.traits import ColumnForm, Traits
from gpu_mifs.inputs.unify import joined
from gpu_mifs.inputs.vectors import vector_column

VECTORS = "@data"  # the column that holds the numbers of a sparse file
_BYTES_PER_BYTE, _BLOCK_BYTES, _LEAST_BLOCK_BYTES = 24, 2**24, 2**12
_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_ATTRIBUTE = re.compile(
    rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|(\w+)\s*({_QUOTED}|[^\s%]*))", re.I
)
_DATA = re.compile(rb"^[ \t]*@data\b.*\n?", re.I | re.M)
_QUOTED_OR_COMMENT = re.compile(rf"(?<![^\s,{{])(?:{_QUOTED})|%.*".encode())
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_QUOTE_MARK = "\x1f"  # stands, before a number, for a value that was in quotes


class Attribute(NamedTuple):
    name: str
    kind: str  # "number", "nominal", "string" or "date"; one of 0 and 1 is a number
    values: Sequence[str] = ()  # that a nominal one may take
    date_order: str | None = None


def read(files: Files, reading: Reading) -> Dataset:
    return joined([chunk.load() for chunk in chunks(files, reading, 2 * _BYTES_PER_BYTE * _BLOCK_BYTES)])


def chunks(files: Files, reading: Reading, budget: int) -> Iterator[LoadedTable]:
    size = min(max(budget // 2 // _BYTES_PER_BYTE, _LEAST_BLOCK_BYTES), _BLOCK_BYTES)
    for path in files.paths:
        traits = encoding_of(path, reading)
        with naming_faults(path):
            yield from map(
                LoadedTable,
                _datasets(path, line_blocks(path, size, traits.encoding, "strict"), reading, traits),
            )


def bytes_once_read(files: Files, reading: Reading) -> float | None:
    size = files.plain_size()
    return size and 8 * size + _BYTES_PER_BYTE * min(size, _BLOCK_BYTES)


def _datasets(
    path: Path, blocks: Iterator[tuple[int, bytes]], reading: Reading, traits: Traits
) -> Iterator[Dataset]:
    header = b""
    for line, block in blocks:
        if data := _DATA.search(block):
            header += block[: data.start()]
            blocks = chain([(line + block.count(b"\n", 0, data.end()), block[data.end() :])], blocks)
            break
        header += block
    else:
        raise InputError(f"{path} has no line @data; check that it is an ARFF file")
    attributes, is_sparse = _attributes(header.decode(), path), None
    names = [attribute.name for attribute in attributes]
    require_columns(names, [*(reading.columns or ()), *reading.named])
    wanted = set(names if reading.columns is None else reading.columns)
    forms = {
        own.name: ColumnForm(date_order=own.date_order) for own in attributes if own.date_order in DATE_ORDERS
    }
    traits |= Traits(forms=forms, unread=[name for name in names if name not in wanted])
    for line, block in blocks:
        if not len((rows := _Rows.of(block, path, line)).text):
            continue
        is_sparse = rows.text[0].as_py().startswith("{") if is_sparse is None else is_sparse
        own = _sparse(rows, attributes, reading, wanted) if is_sparse else _dense(rows, attributes, wanted)
        yield replace(own, origin=str(path), traits=traits | own.traits)
    if is_sparse is None:
        raise InputError(f"{path} has no rows")


def _attributes(header: str, path: Path) -> list[Attribute]:
    attributes = []
    for number, line in enumerate(header.split("\n"), 1):
        if not line.strip() or line.lstrip().lower().startswith(("%", "@relation")):
            continue
        found = _ATTRIBUTE.match(line)
        kind = "" if found is None else "nominal" if found[2] is not None else found[3].lower()
        kind = "number" if kind in ("numeric", "real", "integer") else kind
        if found is None or kind not in ("number", "nominal", "string", "date"):
            raise InputError(f"{path}, line {number}: not a numeric, nominal, string or date @attribute")
        values = [
            _unquoted(value.strip()) for value in re.findall(rf"\s*({_QUOTED}|[^,\s][^,]*)", found[2] or "")
        ]
        order = "".join(dict.fromkeys(re.findall("[yMd]", found[4] or ""))).lower() or None
        attributes.append(
            Attribute(_unquoted(found[1]), "number" if values == ["0", "1"] else kind, values, order)
        )
    require_unique([attribute.name for attribute in attributes])
    return attributes


def _unquoted(value: str) -> str:
    if value[:1] not in ("'", '"'):
        return value
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), value[1:-1])


class _Rows(NamedTuple):
    """The lines of a block that hold rows. Each value in quotes is replaced by its number in `quoted`."""

    text: pa.Array
    lines: Array
    quoted: pa.Array
    path: Path

    @classmethod
    def of(cls, block: bytes, path: Path, first_line: int) -> "_Rows":
        stand_ins: dict[bytes, bytes] = {}

        def stand_in(found: re.Match[bytes]) -> bytes:
            if (value := found[0])[0] == ord("%"):
                return b""
            return stand_ins.get(value) or stand_ins.setdefault(value, b"\x1f%d" % len(stand_ins))

        if any(sign in block for sign in (b"'", b'"', b"%")):
            block = _QUOTED_OR_COMMENT.sub(stand_in, block)
        whole = pa.StringArray.from_buffers(
            1, pa.py_buffer(np.array([0, len(block)], np.int32)), pa.py_buffer(block)
        )
        lines = pc.ascii_trim(pc.split_pattern(whole, "\n").flatten(), " \t")
        used = np.flatnonzero(to_numpy(pc.binary_length(lines)))
        quoted = text_to_arrow([_unquoted(value.decode()) for value in stand_ins])
        return cls(lines.take(to_arrow(used)), used + first_line, quoted, path)

    def refusal(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def cells(self, text: pa.Array) -> pa.Array:
        """Returns cells without their spaces and quotes, and with null for `?`."""
        text = pc.ascii_trim(text, " \t")
        text = pc.if_else(pc.is_in(text, text_to_arrow(["?"])), pa.nulls(1, text.type)[0], text)
        if not len(self.quoted):
            return text
        numbers = pc.extract_regex(text, f"^{_QUOTE_MARK}(?P<n>\\d+)$").flatten()[0].cast(pa.int32())
        return pc.coalesce(self.quoted.take(numbers), text)

    def numbers(self, cells: pa.Array, row_of_cell: Array) -> pa.Array:
        try:
            return cells.cast(pa.float64())
        except pa.ArrowInvalid as error:
            odd = re.search("'(.*)'", one_line(error))
            place = pc.index(cells, odd[1] if odd else "").as_py()
            raise self.refusal(row_of_cell[place], f"{cells[place].as_py()[:40]!r} is not a number") from None

    def column(self, cells: pa.Array, attribute: Attribute) -> pa.Array:
        if attribute.kind == "number":
            return self.numbers(cells, np.arange(len(cells)))
        if attribute.kind != "nominal":  # the rules for text find the dates
            return cells
        places = pc.index_in(cells, values := text_to_arrow(attribute.values))
        if places.null_count > cells.null_count:
            row = pc.index(pc.and_(places.is_null(), cells.is_valid()), True).as_py()
            raise self.refusal(
                row, f"{cells[row].as_py()[:40]!r} is not among the values of {attribute.name!r}"
            )
        return pa.DictionaryArray.from_arrays(places, values)


def _dense(rows: _Rows, attributes: list[Attribute], wanted: set[str]) -> Dataset:
    has_commas = len(attributes) == 1 or "," in rows.text[0].as_py()
    split = pc.split_pattern(rows.text, ",") if has_commas else pc.ascii_split_whitespace(rows.text)
    lengths = to_numpy(pc.list_value_length(split))
    if len(ragged := np.flatnonzero(lengths != len(attributes))):
        raise rows.refusal(ragged[0], f"{lengths[ragged[0]]} values where {len(attributes)} are declared")
    cells, starts = split.flatten(), np.arange(len(lengths)) * len(attributes)

    def column(place: int) -> pa.Array:
        return rows.column(rows.cells(cells.take(to_arrow(starts + place))), attributes[place])

    places = [place for place, attribute in enumerate(attributes) if attribute.name in wanted]
    return Dataset(
        pa.Table.from_arrays(in_parallel(column, places), [attributes[place].name for place in places])
    )


def _sparse(rows: _Rows, attributes: list[Attribute], reading: Reading, wanted: set[str]) -> Dataset:
    """Numbers stay sparse, in one column of vectors. An absent value is 0, or the first one."""
    if len(
        odd := np.flatnonzero(
            ~matches(rows.text, r"\{[ \t]*(\d{1,9}[ \t]+[^,{}]+(,[ \t]*\d{1,9}[ \t]+[^,{}]+)*)?\}")
        )
    ):
        raise rows.refusal(odd[0], "not a sparse row such as {0 1.5, 7 yes}")
    split = pc.split_pattern(pc.ascii_trim(rows.text, "{} \t"), ",")
    pairs, row = pc.ascii_ltrim(split.flatten(), " \t"), to_numpy(pc.list_parent_indices(split))
    held = np.flatnonzero(to_numpy(pc.binary_length(pairs)))
    pairs, row = pc.ascii_split_whitespace(pairs.take(to_arrow(held)), max_splits=1).flatten(), row[held]
    index = to_numpy(pairs.take(to_arrow(np.arange(0, len(pairs), 2))).cast(pa.int32()))
    cells = rows.cells(pairs.take(to_arrow(np.arange(1, len(pairs), 2))))
    is_faulty = index >= len(attributes)
    is_faulty[1:] |= (index[1:] <= index[:-1]) & (row[1:] == row[:-1])
    if is_faulty.any():
        raise rows.refusal(
            row[is_faulty.argmax()], f"the indices must ascend, from 0 to {len(attributes) - 1}"
        )
    named = {*reading.named, *(reading.columns or ())}
    is_entry = np.array([own.kind == "number" and own.name not in named for own in attributes])
    columns, traits = {}, Traits()
    if reading.columns is None and is_entry.any():
        own = np.flatnonzero(is_entry[index])
        values = filled(rows.numbers(cells.take(to_arrow(own)), row[own]), np.nan)
        pointers = offsets_of(np.bincount(row[own], minlength=len(rows.text)))
        places = (np.cumsum(is_entry, dtype=np.int32) - 1)[index[own]]
        columns[VECTORS] = vector_column(pointers, places, values, int(is_entry.sum()))
        traits = Traits(vectors={VECTORS: [attributes[place].name for place in np.flatnonzero(is_entry)]})
    others = np.flatnonzero(~is_entry[index])
    others = others[np.argsort(index[others], kind="stable")]
    starts = np.searchsorted(index[others], np.arange(len(attributes) + 1))
    for place in np.flatnonzero(~is_entry):
        if (attribute := attributes[place]).name in wanted:
            own, source = others[starts[place] : starts[place + 1]], np.zeros(len(rows.text), np.int64)
            source[row[own]] = np.arange(1, len(own) + 1)
            absent = {"number": "0", "date": "1970-01-01", "string": ""}.get(attribute.kind)
            listed = [
                text_to_arrow(attribute.values[:1] if absent is None else [absent]),
                cells.take(to_arrow(own)),
            ]
            columns[attribute.name] = rows.column(pa.concat_arrays(listed).take(to_arrow(source)), attribute)
    return Dataset(pa.Table.from_arrays(list(columns.values()), list(columns)), traits=traits)
