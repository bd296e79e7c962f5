"""`apply` gives values back as they were, in every format, and reads new data as the selection's own."""

import csv
import json
import signal
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

import gpu_mifs as gm
from gpu_mifs.cli import main
from gpu_mifs.results.saved import _checksum
from tests.random_inputs import write_arff
from tests.test_any_chunking import generator

FAULTS = Path(__file__).parent / "cases/faults"
DIALECTS = {  # delimiter, decimal mark, date, encoding, flags for the fit
    "plain": (",", ".", "%Y-%m-%d", "utf-8", []),
    "german": (";", ",", "%d.%m.%Y", "cp1252", ["--encoding=cp1252"]),
    "quoted commas": (",", ",", "%d/%m/%Y", "utf-8-sig", ["--decimal=,"]),
    "american": ("\t", ".", "%m/%d/%Y", "utf-16", []),
    "bars": ("|", ".", "%d-%b-%Y", "mac-roman", ["--encoding=mac-roman"]),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    assert main(list(map(str, arguments))) == 0


def random_columns(rng, rows=120):
    def with_gaps(values):
        return [None if rng.random() < 0.1 else value for value in values]

    return {
        "eighths": (rng.integers(8, 80, rows) / 8 + 1 / 1000).round(3).tolist(),
        "signed": with_gaps(rng.normal(0, 1e4, rows).round(4).tolist()),
        "count": with_gaps(rng.integers(-5, 10**6, rows).tolist()),
        "phone": [f"+44201{n}" for n in rng.integers(20, 26, rows)],
        "zip": [f"{n:05}" for n in rng.integers(1, 7, rows) ** 6],
        "name": with_gaps(rng.choice(["Zoë", 'say "a"', "a,b;c", "two\nlines", "1.5 kg"], rows).tolist()),
        "id": [f"+4420{n:04}" for n in range(rows)],
        "weight": with_gaps((rng.integers(-99, 99, rows) / 4).tolist()),
        "day": [date(2024, 1, 13) + timedelta(int(n)) for n in [0, *rng.integers(0, 900, rows - 1)]],
        "y": rng.choice([-1, 1], rows).tolist(),
    }


def write(columns, form):
    table, path = pa.table(columns), Path("data" + (".csv" if form in DIALECTS else form))
    if form in DIALECTS:
        delimiter, mark, day, encoding, _ = DIALECTS[form]
        spell = {float: lambda cell: f"{cell}".replace(".", mark), date: lambda cell: cell.strftime(day)}
        rows = (
            [spell.get(type(cell), lambda own: own)(cell) for cell in row.values()]
            for row in table.to_pylist()
        )
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([table.column_names, *rows])
    elif form == ".jsonl":
        path.write_text("\n".join(json.dumps(row, default=str) for row in table.to_pylist()))
    elif form == ".xlsx":
        pytest.importorskip("python_calamine")
        table.to_pandas().to_excel(path, index=False)
    else:
        {
            ".parquet": pyarrow.parquet.write_table,
            ".feather": pyarrow.feather.write_feather,
            ".arff": write_arff,
        }[form](table, path)
    return path


def read_back(path, like):
    """Reads without our rules. A CSV cell is taken as a number where a number went in, and dates as text."""
    if path.endswith(".csv"):
        with open(path, newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        numbers = {name for name, values in like.items() if {int, float} & set(map(type, values))}
        rows = [
            {k: None if not v else float(v) if k in numbers else v for k, v in row.items()} for row in rows
        ]
    else:
        rows = (
            json.loads(Path(path).read_text())
            if path.endswith(".json")
            else pyarrow.parquet.read_table(path).to_pylist()
        )
    return {
        name: [date.fromisoformat(str(row[name])) if name == "day" else row[name] for row in rows]
        for name in rows[0]
    }


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("form", [*DIALECTS, ".parquet", ".feather", ".jsonl", ".xlsx", ".arff"])
def test_select_then_apply_gives_the_values_back(form, seed):
    columns, carried = random_columns(generator(form, seed)), ["id", "weight", "day", "y"]
    flags, dropped = (
        DIALECTS[form][-1] if form in DIALECTS else [],
        [f"--drop={name}" for name in carried[:-1]],
    )
    run("select", write(columns, form), "--target=y", "-k=all", "-o", "kept.json", *dropped, *flags)
    wanted = gm.score(
        write(columns, form), "y", drop=carried[:-1], **dict(flag[2:].split("=") for flag in flags)
    )
    outputs = ["out.parquet", "out.json", "out.csv"]
    limit = ["--memory-limit=64KiB"] * seed
    run(
        "apply",
        "kept.json",
        write(columns, form),
        *(f"--keep={name}" for name in carried),
        *(f"-o{own}" for own in outputs),
        *limit,
    )
    for path in outputs:
        assert read_back(path, columns) == columns
        scores = gm.score(path, "y", drop=carried[:-1])
        assert dict(zip(scores.names, scores.values, strict=True)) == dict(
            zip(wanted.names, wanted.values, strict=True)
        )


def test_a_negative_label_is_a_number(capsys):
    run("select", FAULTS / "negative_labels.csv", "--target=y", "-o", "kept.json")
    run("apply", "kept.json", FAULTS / "negative_labels.csv", "--keep=y")
    assert capsys.readouterr().out.split()[1:3] == ["0,-1", "1,1"]


@pytest.mark.parametrize(
    ("fit", "options", "new", "wanted"),
    [
        ('w,y\n"1,250",a\n"2,500",b', {"decimal": ","}, 'w\n"1,250"\n3', [1.25, 3]),
        ('w,y\n"1,250",a\n"2,500",b', {"decimal": ","}, "w\n1.25\n3", [1.25, 3]),
        ("w;y\n1,5;a\n2;b", {}, "w;z\n1,250;a\n1.000;b", [1.25, 1000]),
        ("w;y\n1,5;a\n2;b", {}, "w,z\n1.125,a", [1.125]),
        ('w,v,y\n"1,5",0.5,a\n2,1.5,b', {"drop": "v"}, 'w,v\n"1,250",0.5', [1.25]),
        ("w,y\n1.5,a\n2,b", {}, "w,z\n1,a\n007,b", [1.0, 7.0]),
        ("w,y\n01,a\n2,b", {}, "w\n2\n3", ["2", "3"]),
        ("w,y\n13/01/2024,a\n01/02/2024,b", {"date_parts": "month"}, "w\n01/02/2024", [2]),
        ("w,y\n13/01/2024,a\n01/02/2024,b", {"date_parts": "month"}, "w\n01/31/2024", [1]),
        ("w,y\nщ,a\nи,b", {"encoding": "koi8-r"}, "w\nщ".encode("koi8-r"), ["щ"]),
        ("w,y\nщ,a\nи,b", {"encoding": "koi8-r"}, "w\nщ", ["щ"]),
    ],
)
def test_what_was_settled_once_stays_settled(fit, options, new, wanted):
    Path("fit.csv").write_text(fit, options.get("encoding", "utf-8"))
    Path("new.csv").write_bytes(new if isinstance(new, bytes) else new.encode())
    gm.score("fit.csv", "y", **options).keep(k=1).save("kept.json")
    found = gm.load("kept.json").transform("new.csv").column(0).to_pylist()
    assert found == wanted and isinstance(found[0], type(wanted[0]))


def test_version_1_is_read_with_the_decimal_mark_that_it_names():
    document = json.loads((Path(__file__).parent / "cases/saved/version1_picks.json").read_text())
    document["options"]["decimal"] = ","
    Path("kept.json").write_text(json.dumps(document | {"checksum": _checksum(document)}))
    gm.load("kept.json").save("again.json")
    again = gm.load("again.json")
    assert (again.kept.traits.decimal, again.table) == (",", gm.load("kept.json").table)
    assert json.loads(Path("again.json").read_text())["version"] == 2


def test_what_a_type_would_change_is_carried_as_written():
    cells = {
        "price": "$1,200",
        "share": "50%",
        "when": "2024-01-31T23:30:00-05:00",
        "day": "01/02/03",
        "note": " NA ",
    }
    with open("a.csv", "w", newline="") as file:
        csv.writer(file).writerows([["x", *cells], [0, *cells.values()], [1, *cells.values()]])
    gm.score({"x": [0, 1]}, [0, 1]).keep(k=1).save("kept.json")
    run("apply", "kept.json", "a.csv", *(f"--keep={name}" for name in cells), "-o", "out.json")
    assert json.loads(Path("out.json").read_text())[0] == {"x": 0} | cells


@pytest.fixture
def odd_columns():
    table = {
        "x": [np.inf, 1],
        "exact": [Decimal("-0.10"), None],
        "blob": [b"\xff", b"a"],
        "pair": [{"a": 1}] * 2,
    }
    pyarrow.parquet.write_table(pa.table(table), "a.parquet")
    gm.score({"x": [np.inf, 1]}, [0, 1]).keep(k=1).save("kept.json")
    return ["apply", "kept.json", "a.parquet"]


def test_numbers_stay_numbers_in_json(odd_columns):
    run(*odd_columns, "--keep=exact", "-o", "out.json")
    assert json.loads(Path("out.json").read_text())[0] == {"x": np.inf, "exact": -0.1}


@pytest.mark.parametrize(("column", "path"), [("blob", "out.csv"), ("pair", "out.csv"), ("blob", "out.json")])
def test_a_column_that_a_format_cannot_hold(odd_columns, capsys, column, path):
    assert main([*odd_columns, f"--keep={column}", "-o", path]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert f"column '{column}'" in line and "write .parquet" in line
    assert sorted(own.name for own in Path().iterdir()) == ["a.parquet", "kept.json"]


def test_a_closed_standard_output(odd_columns, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert main(odd_columns) == 2
    assert capsys.readouterr().err.startswith("gpu-mifs: standard output is closed")
    run(*odd_columns, "-o", "out.csv")


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="needs POSIX signals")
def test_a_hang_up_leaves_nothing_behind(odd_columns):
    script = (
        "import os, signal, gpu_mifs.cli; signal.signal(signal.SIGHUP, signal.SIG_DFL);"
        "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGHUP); gpu_mifs.cli.main()"
    )
    path = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r});"
    done = subprocess.run(
        [sys.executable, "-c", path + script, *odd_columns, "-o", "out.csv"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, "gpu-mifs: stopped by SIGHUP\n")
    assert sorted(own.name for own in Path().iterdir()) == ["a.parquet", "kept.json"]
