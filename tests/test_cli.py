"""The command, run in this process."""

import csv
import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs.cli import demo, main

CHURN = "age,plan,noise,churned\n20,gold,1,no\n30,gold,2,no\n30,free,1,yes\n50,free,2,yes\n"
SCORE = "score churn.csv --target churned"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("churn.csv").write_text(CHURN)


@pytest.fixture
def run(capsys):
    def output_of(command):
        status, (out, err) = main(command.split()), capsys.readouterr()
        assert (status, err) == (0, "")
        return out

    return output_of


def columns(text, **dialect):
    names, *rows = csv.reader(io.StringIO(text), **dialect)
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def test_a_pipe_gets_csv(run):
    found = columns(run(SCORE))
    assert found["feature"] == ["plan", "age", "noise"]
    assert list(map(float, found["mi"])) == pytest.approx([1, 0.5, 0], abs=1e-12)


def test_a_terminal_gets_a_table(run, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    title, header, best, *_ = run(f"{SCORE} --measure mi").splitlines()
    assert title.startswith("3 features by mutual information")
    assert (header.split()[:3], best.split()[:3]) == (["feature", "index", "score"], ["plan", "1", "1.0000"])


@pytest.mark.parametrize(
    ("flags", "options", "rule"),
    [
        ("--alpha inf --side feature -k 2", {"alpha": np.inf, "side": "feature"}, {"k": 2}),
        ("--measure gain_ratio --threshold 0.4", {"measure": "gain_ratio"}, {"threshold": 0.4}),
        ("--column-bins age=width:2 -k all", {"column_bins": {"age": "width:2"}}, {"k": "all"}),
        ("--bins presence --missing complete", {"bins": "presence", "missing": "complete"}, {"k": "all"}),
    ],
)
def test_flags_are_the_options_and_json_is_the_saved_selection(run, flags, options, rule):
    assert run(f"{SCORE} {flags} -o kept.json") == ""
    wanted, loaded = gm.score("churn.csv", "churned", **options).keep(**rule), gm.load("kept.json")
    assert loaded.options == wanted.options
    assert loaded.table.select(wanted.table.column_names) == wanted.table


def test_every_output_format_holds_the_same_table(run):
    run(f"{SCORE} -o out.csv -o out.tsv -o out.parquet")
    printed = columns(run(SCORE))
    assert columns(Path("out.csv").read_text()) == printed
    assert columns(Path("out.tsv").read_text(), delimiter="\t") == printed
    table = pyarrow.parquet.read_table("out.parquet")
    assert table.column_names == list(printed)
    assert table["score"].to_pylist() == list(map(float, printed["score"]))


def test_csv_output_never_holds_a_formula(run):
    names = ["=1+1", "+1", "-x", "@sum", "a=b"]
    table = pa.table({name: ["=cell", "plain"] for name in names} | {"n": [-1, 0], "y": ["=a", "b"]})
    pyarrow.parquet.write_table(table, "odd.parquet")
    safe = ["'=1+1", "+1", "'-x", "'@sum", "a=b", "n"]
    command = "score odd.parquet --target y --bins presence"
    found = columns(run(command))
    assert (found["feature"], found["top_class"][-1]) == (safe, "'=a")
    run(f"{command} -o kept.json")
    applied = columns(run("apply kept.json odd.parquet"))
    assert (list(applied), applied["a=b"], applied["n"]) == (safe, ["'=cell", "plain"], ["-1", "0"])


def test_apply_keeps_the_columns_or_their_codes(run, capsys):
    run(f"{SCORE} -k 2 -o kept.json")
    Path("new.csv").write_text("plan;age\nfree;25\ntrial;99\n")
    assert columns(run("apply kept.json new.csv")) == {"plan": ["free", "trial"], "age": ["25", "99"]}
    assert main(["apply", "kept.json", "new.csv", "--codes", "-o", "codes.json"]) == 0
    assert "'plan' has a level that the fit never met in 1 of 2 rows" in capsys.readouterr().err
    assert json.loads(Path("codes.json").read_text()) == [{"plan": 0, "age": 1}, {"plan": -1, "age": 2}]


def test_words_of_documents(run):
    Path("mail.csv").write_text(
        "body,kind\n" + "Free lunch,ham\n" * 2 + "lunch,ham\n" * 6 + "free cash,spam\n"
    )
    command = "score mail.csv --text body --target kind"
    found = columns(run(command))
    assert [found[name] for name in ("feature", "present", "top_class")] == [
        ["cash", "lunch", "free"], ["1", "8", "3"], ["spam", "ham", "spam"],
    ]  # fmt: skip
    assert columns(run(f"{command} --min-df 2 --ngrams 2"))["feature"] == ["lunch", "free", "free lunch"]
    run(f"{command} -k 2 -o words.json")
    Path("new.csv").write_text("id,body\n1,CASH now\n2,no lunch\n")
    run("apply words.json new.csv -o new.npz")
    assert sparse.load_npz("new.npz").toarray().tolist() == [[1, 0], [0, 1]]
    assert columns(run("apply words.json new.csv")) == {"cash": ["1", "0"], "lunch": ["0", "1"]}


def test_a_matrix_with_labels_in_another_file(run):
    sparse.save_npz("X.npz", sparse.csr_array([[1, 0], [0, 0], [1, 7], [0, 7]]))
    Path("y.txt").write_text("a\na\nb\nb\n")
    run("score X.npz --labels y.txt -k 1 -o kept.json")
    assert columns(run("apply kept.json X.npz")) == {"1": ["0", "0", "7", "7"]}


def test_separate_files_are_scored_on_their_own(run):
    Path("other.csv").write_text("age,churned\n1,no\n2,yes\n")
    found = columns(run("score churn.csv other.csv --target churned --separate"))
    origins = {
        name: Path(origin).name for name, origin in zip(found["feature"], found["origin"], strict=True)
    }
    assert origins == {"age": "other.csv", "plan": "churn.csv", "noise": "churn.csv"}


@pytest.mark.parametrize(
    ("command", "pattern"),
    [
        ("", "required: COMMAND"),
        ("rank churn.csv", "invalid choice"),
        ("score absent.csv --target y", "absent.csv"),
        ("score churn.csv", "--target"),
        ("score churn.csv --target churn", "did you mean 'churned'"),
        ("score broken.svm", "line 2"),
        (f"{SCORE} --alpha 0", "alpha must be above 0"),
        (f"{SCORE} --alpha high", "--alpha"),
        (f"{SCORE} --colour red", "--colour"),
        (f"{SCORE} -k -3", "k must be"),
        (f"{SCORE} --column-bins age", "NAME=SPEC"),
        (f"{SCORE} -o out.xlsx", "out.xlsx"),
        (f"{SCORE} -o absent/out.csv", "folder is missing"),
        (f"{SCORE} -o churn.csv", "also an input"),
        ("apply churn.csv churn.csv", "not a usable selection"),
    ],
)
def test_an_error_is_one_line_and_status_2(capsys, command, pattern):
    Path("broken.svm").write_text("1 1:1\n0 1:x\n")
    assert main(command.split()) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert re.fullmatch(f"gpu-mifs: .*{pattern}.*\n", err)
    assert Path("churn.csv").read_text() == CHURN


def test_info_names_each_back_end(run):
    out = run("info")
    assert out.startswith(f"gpu_mifs {gm.__version__}")
    assert re.search(r"^numpy +works", out, re.MULTILINE)
    assert re.search(r"^numba +works", out, re.MULTILINE)
    assert re.search(r"^cuda +\w+", out, re.MULTILINE)


def test_the_demo_ranks_tens_of_thousands_of_words(run, monkeypatch):
    monkeypatch.setattr(demo, "REPEATS", 1)
    out = run("demo")
    assert int(re.search(r"([\d,]+) words,", out)[1].replace(",", "")) > 20_000
    assert re.search(r"^logging +logging \(\d+%, elsewhere [\d.]+%\), .*\bhandler\b", out, re.MULTILINE)
    assert set(re.findall(r"^(\w+) +[\d.]+ ms(?:, the same .*)?$", out, re.MULTILINE)) >= {"numpy", "numba"}


def test_apply_reads_missing_words_as_the_fit_did(run):
    Path("r.csv").write_text("plan,y\n" + "gold,0\nNA,1\nfree,2\n" * 3)
    run("score r.csv --target y -o r.json")
    assert columns(run("apply r.json r.csv --codes"))["plan"][:3] == ["1", "2", "0"]
    # One column: a missing value must not become a blank line, which readers skip.
    assert run("apply r.json r.csv").splitlines()[1:4] == ['"gold"', '""', '"free"']
    run("score r.csv --target y --categories plan -o r.json")
    assert columns(run("apply r.json r.csv --codes"))["plan"][:3] == ["2", "0", "1"]


def test_categories_survive_being_saved_as_csv(run, capsys):
    pyarrow.parquet.write_table(
        pa.table({"a": ["+44", "-1 to 0"], "b": ["1", "3+"], "y": [0, 1]}), "t.parquet"
    )
    run("score t.parquet --target y -o t.json")
    run("apply t.json t.parquet -o guarded.csv")
    assert columns(run("apply t.json guarded.csv --codes")) == {"a": ["0", "1"], "b": ["0", "1"]}
    Path("new.csv").write_text("a,b\n+44,1.0\n+45,1.0\n")
    assert main(["apply", "t.json", "new.csv", "--codes"]) == 0
    out, err = capsys.readouterr()
    assert columns(out) == {"a": ["0", "-1"], "b": ["0", "0"]}
    assert err == "gpu-mifs: note: 'a' has a level that the fit never met in 1 of 2 rows\n"


def test_drop_and_keep(run):
    assert columns(run(f"{SCORE} --drop plan --drop noise"))["feature"] == ["age"]
    run(f"{SCORE} -k 1 -o one.json")
    assert columns(run("apply one.json churn.csv --keep churned")) == {
        "plan": ["gold", "gold", "free", "free"],
        "churned": ["no", "no", "yes", "yes"],
    }


def test_a_file_without_a_header_is_not_taken_to_have_one(run, capsys):
    Path("bare.csv").write_text("1.5,7\n2.5,7\n1.5,8\n2.5,8\n")
    Path("y.txt").write_text("0\n0\n1\n1\n")
    assert main(["score", "bare.csv", "--labels", "y.txt"]) == 2
    assert "--header-row 0" in capsys.readouterr().err
    run("score bare.csv --labels y.txt --header-row 0 -k 1 -o bare.json")
    assert columns(run("apply bare.json bare.csv")) == {"1": ["7", "7", "8", "8"]}


def test_rows_without_a_target_are_noted(capsys):
    Path("regions.csv").write_text("x,y\n1,EU\n2,NA\n3,NA\n4,APAC\n")
    assert main(["score", "regions.csv", "--target", "y"]) == 0
    assert "2 rows were left out for no target" in capsys.readouterr().err


def test_each_class_shows_where_a_word_leans(run):
    Path("notes.csv").write_text("body,y\nlove it,pos\nlove,pos\nit,neg\nmeh,neg\n")
    found = columns(run("score notes.csv --text body --target y --per-class -k 1"))
    assert (found["class"], found["feature"], found["top_class"]) == (
        ["neg", "pos"],
        ["meh", "love"],
        ["neg", "pos"],
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score churn.csv --traget churned", "did you mean '--target'?"),
        (f"{SCORE} --drop nose", "did you mean 'noise'?"),
        ("apply churn.csv picked.json", "the selection comes first"),
    ],
)
def test_slips_get_their_mend(command, message, capsys):
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
