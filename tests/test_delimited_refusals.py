"""What the CSV reader cannot read for certain, it refuses in one line."""

import random

import pytest

from gpu_mifs._helpers import limits
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.inputs.dataset import Reading
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.delimited.reader import read_delimited
from tests.test_delimited import CLEAN, SAVED_AS, one_column, read

__all__ = ["read"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (one_column("01/02/2024"), {}, "'x' holds '01/02/2024'.*2024-02-01 or 2024-01-02.*--date-order"),
        (one_column("24-01-15"), {}, "--date-order dmy or --date-order ymd"),
        (one_column("31/01/2024", "01/31/2024"), {}, "'01/31/2024', which is not a date"),
        (one_column("31/01/2024"), {"date_order": "mdy"}, "'31/01/2024', which is not a date"),
        (one_column("2024-02-28", "2024-02-30"), {}, "'2024-02-30', which is not a date"),
        (one_column("2024-02-27", "2024-02-28", "soon"), {}, "'soon', among dates"),
        ("x;y\n1.234;a\n12;b\n", {}, "'x' holds '1.234'.*--decimal"),
        ("x\ty\n1,234\ta\n", {}, "'x' holds '1,234'.*--decimal"),
        ("x;y\n1.5;a\n2,5;b\n", {}, "'2,5', whose marks clash with '1.5'"),
        ("x;y\n1.5;a\n", {"decimal": ","}, "'1.5', whose marks clash with --decimal ','"),
        (one_column("$1", "€1"), {}, "'€1', among amounts in"),
        (one_column("1.5", "2.5", "lost"), {}, "'x' holds 'lost'.*--na-values 'lost'.*--categories 'x'"),
        (one_column(*"01" * 20, "a", "b", "c"), {}, "'a', among numbers"),
        (one_column(*range(50), *["unknown"] * 100), {}, "'unknown', among numbers"),
        ("a,b,a\n1,2,3\n", {}, "'a' stands 2 times"),
        ("a,b\n1,2\n\n3,4,5\n6,7\n", {}, "line 4: 3 cells where 2 are expected"),
        ("a,b,c\n1,2,3\n4,5", {}, "line 3: 2 cells where 3"),
        ("a,b\nu,v,w\nx,y,z\n", {}, "--header-row"),
        ('a,b\n1,"open\n2,x\n3,y\n', {}, "line 2: a quote opens.*--quote none"),
        ('a,b\n1,"open\n2,x\n3,"y" z\n', {}, "line 2: a quote opens"),
        ("", {}, "is empty"),
        ("\n \n", {}, "is empty"),
        ("a,b\n", {}, "no rows"),
        (CLEAN, {"header_row": 10**30}, "is empty from line"),
        (bytes(range(256)) * 9, {}, "--encoding"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "--encoding"),
        (CLEAN, {"columns": ["amuont"]}, "no column 'amuont'; did you mean 'amount'"),
        (CLEAN, {"categories": ("Name",)}, "did you mean 'name'"),
    ],
)
def test_refusals(read, content, options, message):
    with pytest.raises(InputError, match=rf"part0\.csv.*{message}"):
        read(content, **options)


@pytest.mark.parametrize("odd", ["a,b\nlost,1\n", "a,c\n1,2\n", "a,b\n1,2\n3\n"])
def test_a_refusal_names_the_shard(read, odd):
    good = "a,b\n1,2\n3,4\n"
    with pytest.raises(InputError, match=r"^\S*part1\.csv"):
        read(good, odd, good)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv does not exist"):
        read_delimited([tmp_path / "absent.csv"], Reading())


def test_the_line_limit(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 100)
    assert read("a,b\n" + "x" * 98 + ",1\ny,2\n").num_rows == 2
    with pytest.raises(InputError, match="line 2: longer than the limit of 100 bytes"):
        read("a,b\n" + "x" * 99 + ",1\ny,2\n")


@pytest.mark.parametrize(
    "option",
    [
        {"delimiter": "ab"},
        {"quote": "`"},
        {"decimal": ";"},
        {"encoding": "hex"},
        {"header_row": -1},
        {"date_order": "dym"},
        {"na_values": (-999,)},
    ],
)
def test_wrong_options(option):
    with pytest.raises(OptionError, match=f"{next(iter(option))} must be"):
        CsvOptions(**option)


PIECES = [*b',;\t"\n\r .-/:%$(e019\0\xff', b"NA", b"1,5", b"13/01/2024", b"Jan", b"9" * 30, b"\xef\xbb\xbf"]
OPTIONS = [{}, {}, {}, {"header_row": 0}, {"header_row": 2}, {"decimal": ","}, {"date_order": "ymd"}]


def damaged(rng):
    content = rng.choice(list(SAVED_AS.values()))
    data = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(rng.randint(1, 5)):
        start, piece = rng.randint(0, len(data)), rng.choice(PIECES)
        data[start : start + rng.choice([0, 0, 1, 3, 40])] = [piece] if isinstance(piece, int) else piece
    return bytes(data)


def test_damaged_files_give_a_table_or_one_line(read):
    rng = random.Random(0)
    for _ in range(250):
        try:
            read(damaged(rng), **rng.choice(OPTIONS)).validate(full=True)
        except InputError as error:
            assert len(str(error).splitlines()) == 1
