"""The CSV reader gives the right table for files as people save them."""

import bz2
import gzip
import lzma
import subprocess
import sys
from datetime import date, datetime, time
from pathlib import Path

import pyarrow as pa
import pytest

from gpu_mifs import backends
from gpu_mifs.execution.grid import Grid
from gpu_mifs.execution.runners import LocalRunner, value_of
from gpu_mifs.execution.scanning import Request
from gpu_mifs.execution.settings import Settings
from gpu_mifs.inputs.dataset import Reading
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.delimited.reader import read_delimited
from gpu_mifs.inputs.files import Files
from gpu_mifs.options import Options

CLEAN = "name,amount,count,day\nZoë,1234.5,1200,2024-01-31\nAl,-0.25,,2024-02-01\n,,7,\n"
TABLE = {
    "name": ["Zoë", "Al", None],
    "amount": [1234.5, -0.25, None],
    "count": [1200, None, 7],
    "day": [date(2024, 1, 31), date(2024, 2, 1), None],
}
GERMAN = "name;amount;count;day\nZoë;1.234,5;1.200;31.01.2024\nAl;-0,25;;01.02.2024\n;;7;\n"


def whole(paths, reading):
    return read_delimited(paths, reading).features


def in_chunks(paths, reading):
    """The table that a job under a memory limit sees."""
    settings = Settings(Options(backend=backends.load("numpy")), 2**16, 2**16)
    grid = Grid.scanned([Files(paths, "CSV", paths[0].parent)], Request(reading), LocalRunner(), settings)
    return value_of(grid.columns()).features


@pytest.fixture(params=[whole, in_chunks], ids=["whole", "in chunks"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr("gpu_mifs.inputs.delimited.chunks.LEAST_BLOCK_BYTES", 8)
    monkeypatch.setattr("gpu_mifs._helpers.memory.SURELY_FITS", 2**30)

    def read(*contents, suffix=".csv", as_text=(), columns=None, **options):
        paths = [tmp_path / f"part{index}{suffix}" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        monkeypatch.setattr("gpu_mifs.inputs.delimited.chunks.MOST_BLOCK_BYTES", len(contents[0]) // 5 + 8)
        return request.param(paths, Reading(CsvOptions(**options), columns, as_text))

    return read


def one_column(*cells, delimiter=","):
    return f"x{delimiter}y\n" + "".join(f'"{cell}"{delimiter}a\n' for cell in cells)


SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "german": GERMAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": GERMAN.encode("cp1252"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "lines of spaces": CLEAN.replace("\n", "\n  \n"),
    "empty rows": CLEAN.replace("\n", "\n,,,\n"),
    "titles": "Sales, by customer\nExported:,2024-03-01\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "spaces": CLEAN.replace(",", "  ,  "),
    "spaces before quotes": CLEAN.replace(",2024-01-31", ', "2024-01-31"').replace(",amount", ', "amount"'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "missing words": CLEAN.replace("\n,,7,", "\nN/A,#DIV/0!,7,NA").replace(",,", ",?,"),
    "empty columns at the end": CLEAN.replace("\n", ",,\n"),
    "delimiter after each row": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "delimiter after the header": CLEAN.replace("day", "day,"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_table(read, tmp_path, form):
    table = read(SAVED_AS[form])
    assert table.to_pydict() == TABLE
    assert table.schema.types == [pa.string(), pa.float64(), pa.int64(), pa.date32()]
    assert table.column_names == list(TABLE)


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        (".csv.gz", gzip.compress),
        (".csv.bz2", bz2.compress),
        (".csv.xz", lzma.compress),
        (".csv.zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_archives(read, suffix, compress):
    archive = compress(GERMAN.encode("utf-16"))
    assert read(archive, suffix=suffix).to_pydict() == TABLE
    with pytest.raises(ValueError, match="cut short or damaged"):
        read(archive[:-12], suffix=suffix)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["01", "1", "001"], ["01", "1", "001"]),
        (["31", "0x1f"], ["31", "0x1f"]),
        (["0", "-5", "9007199254740993"], [0, -5, 9007199254740993]),
        (["18446744073709551615", "1"], [2**64 - 1, 1]),
        (["1" * 25, "1" * 24 + "2"], ["1" * 25, "1" * 24 + "2"]),
        (["1e300", "-inf"], [1e300, float("-inf")]),
        (["1,234", "12", "1,234,567"], [1234, 12, 1234567]),
        (["1,5", "2,25"], [1.5, 2.25]),
        (["1 234,5", "1\u202f000"], [1234.5, 1000.0]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567.0]),
        (["$1,200.50", "($3.00)", "-$4", "\u22125", "6-"], [1200.5, -3.0, -4.0, -5.0, -6.0]),
        (["50%", "12.5 %"], [0.5, 0.125]),
        (["1", "None", "-"], [1, None, None]),
        (["-"] * 3000 + ["1"], [None] * 3000 + [1]),
        (["Some", "None", "-"], ["Some", "None", "-"]),
        (["TRUE", " false", ""], [True, False, None]),
        (["", "NA"], [None, None]),
        (["1", "2", "3+"] * 5, ["1", "2", "3+"] * 5),
        (["1.2.3", "1.10.12"], ["1.2.3", "1.10.12"]),
        (["10.0.0.1", "192.168.100.200"], ["10.0.0.1", "192.168.100.200"]),
        (["20-45-77", "30-96-26"], ["20-45-77", "30-96-26"]),
        (["a\nb", 'say ""hi""'], ["a\nb", 'say "hi"']),
        (["1/2/2024", "1/31/2024"], [date(2024, 1, 2), date(2024, 1, 31)]),
        (["01/02/99", "31/01/24"], [date(1999, 2, 1), date(2024, 1, 31)]),
        (
            [
                "2024/2/1",
                "3-Feb-24",
            ],
            [date(2024, 2, 1), date(2024, 2, 3)],
        ),
        (["Sunday, March 3rd, 2024"], [date(2024, 3, 3)]),
        (["1/31/2024 12:05 AM"], [datetime(2024, 1, 31, 0, 5)]),
        (["31.01.2024 13:00:30"], [datetime(2024, 1, 31, 13, 0, 30)]),
        (["2024-01-31T23:30:00.25-05:00"], [datetime(2024, 1, 31, 23, 30, 0, 250000)]),
        (["9:30", "3:05 pm"], [time(9, 30), time(15, 5)]),
    ],
)
def test_cells(read, cells, expected):
    values = read(one_column(*cells))["x"].to_pylist()
    assert values == expected
    assert list(map(type, values)) == list(map(type, expected))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x;y\n1.234;a\n", {"decimal": ","}, [1234]),
        ("x;y\n1.234;a\n", {"decimal": "."}, [1.234]),
        ("x;y\n1,234;a\n", {"decimal": ","}, [1.234]),
        (one_column("01/02/03"), {"date_order": "dmy"}, [date(2003, 2, 1)]),
        (one_column("01/02/03"), {"date_order": "mdy"}, [date(2003, 1, 2)]),
        (one_column("01/02/03"), {"date_order": "ymd"}, [date(2001, 2, 3)]),
        ("x,y\n1,a\n  -999,a\nlost,a\n", {"na_values": ("-999", "lost")}, [1, None, None]),
        (one_column(" 1", "NA", ""), {"categories": "x"}, ["1", "NA", None]),
        ("a,b\n\nx,y\nu,v\n", {"header_row": 3}, ["u"]),
        ("x y\n1 2\n", {"delimiter": " "}, [1]),
        ('x\ty\n"a\t1\nb\t2\n', {"quote": "none", "delimiter": "tab"}, ['"a', "b"]),
        ("x,y\n'a,b',1\n", {"quote": "'"}, ["a,b"]),
        ("x,y\nщи,1\n".encode("cp1251"), {"encoding": "cp1251"}, ["щи"]),
    ],
)
def test_options_settle_what_is_ambiguous(read, content, options, expected):
    assert read(content, **options)["x"].to_pylist() == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (",a\n0,5\n1,6\n", {"index": [0, 1], "a": [5, 6]}),
        (',"index"\n0,5\n', {"index_": [0], "index": [5]}),
        ('"a"\t"b"\n"r1"\t1\t2\n"r2"\t3\t4\n', {"index": ["r1", "r2"], "a": [1, 3], "b": [2, 4]}),
        ("sep=,\na,b\nu,v\n", {"a": ["u"], "b": ["v"]}),
        ("a,,b\n1,2,3\n", {"a": [1], "column_2": [2], "b": [3]}),
        ("Sales\nland,2023,2024\nNO,1,2\n", {"land": ["NO"], "2023": [1], "2024": [2]}),
        ('"a\nb",c\n1,2\n', {"a\nb": [1], "c": [2]}),
        ("text\nhello\na;b\nthere\nyou\n", {"text": ["hello", "a;b", "there", "you"]}),
        ("a,b\n1,2\nNA,NA\n", {"a": [1, None], "b": [2, None]}),
    ],
)
def test_headers(read, content, expected):
    assert read(content).to_pydict() == expected


def test_no_header(read):
    assert read("05,1\n5,1\n", header_row=0).to_pydict() == {"0": ["05", "5"], "1": [1, 1]}


def test_documents_stay_as_written(read):
    table = read('text,y\nNA,1\n,NA\n" 12 ",3\n', as_text=["text"])
    assert table.to_pydict() == {"text": ["NA", "", " 12 "], "y": [1, None, 3]}


def test_some_columns_keep_the_rows_of_the_whole_table(read):
    assert read(CLEAN + ",,,\n", columns=["day", "name"]).to_pydict() == {
        k: TABLE[k] for k in ("day", "name")
    }


def test_shards_are_typed_together(read):
    first, second = "a,b,c,d\n1,1,,1/2/2024\n", "d,c,b,a\n1/31/2024,x,01,1.5\n"
    assert read(first, "a,b,c,d\n", second).to_pydict() == {
        "a": [1.0, 1.5],
        "b": ["1", "01"],
        "c": [None, "x"],
        "d": [date(2024, 1, 2), date(2024, 1, 31)],
    }


def test_the_last_row_can_decide_a_type(read):
    table = read("a,b,c\n" + "1,1,1\n" * 600_000 + "1.5,1,01")
    assert table.slice(599_999).to_pydict() == {"a": [1.0, 1.5], "b": [1, 1], "c": ["1", "01"]}


def test_line_breaks_in_cells_far_into_a_file(read):
    table = read("a,b\n" + "x,1\n" * 1000 + '"u\nv\nw\nz",2\n' * 200_000)
    assert table["a"].value_counts().to_pylist() == [
        {"values": "x", "counts": 1000},
        {"values": "u\nv\nw\nz", "counts": 200_000},
    ]


def test_a_row_longer_than_a_block(read):
    table = read("a,b\n" + "x,1\n" * 300 + "y" * 3_000_000 + ",2\n")
    assert len(table["a"][300].as_py()) == 3_000_000


@pytest.mark.slow
def test_70_000_columns(read):
    table = read(",".join(f"c{i}" for i in range(70_000)) + "\n" + "7," * 69_999 + "07\n")
    assert (table.num_columns, table["c0"][0].as_py(), table["c69999"][0].as_py()) == (70_000, 7, "07")


def test_pandas_is_not_imported(tmp_path):
    (tmp_path / "a.csv").write_text(GERMAN + ";;;\n", encoding="utf-8")
    script = (
        "import sys, pathlib; from gpu_mifs.inputs.delimited import reader;"
        "reader.read_delimited([pathlib.Path(sys.argv[1])], reader.Reading());"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "a.csv"], cwd=Path(__file__).parents[1], check=True
    )


def test_a_mapped_file_reads_as_a_loaded_one(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv").write_text("title\n\na,b,c\n1,x,2.5\n2,y,\n")
    monkeypatch.setattr("gpu_mifs.inputs.delimited.source._MAP_FROM_BYTES", 1)
    assert whole([path], Reading()).to_pydict() == {
        "a": [1, 2],
        "b": ["x", "y"],
        "c": [2.5, None],
    }
