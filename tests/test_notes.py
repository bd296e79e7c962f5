"""What is decided for the user is said, and text in a frame is typed as it is in a file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpu_mifs as gm
from gpu_mifs.cli import main
from gpu_mifs.cli.messages import in_flags
from gpu_mifs.sklearn import MISelector, mutual_info_classif
from tests.split_data import assert_same

FAULTS = Path(__file__).parent / "cases/faults"
LIMITS = pytest.mark.parametrize("limit", [None, 2**16])
Y = np.repeat(["a", "b"], 1000)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@LIMITS
def test_an_unnamed_index_is_no_feature(limit):
    pd.DataFrame({"x": np.arange(2000) % 3, "y": Y}).to_csv("a.csv")
    pd.read_csv("a.csv").to_csv("again.csv")
    for source in FAULTS / "row_numbers.csv", "a.csv", "again.csv", pd.read_csv("a.csv"):
        with pytest.warns(gm.MifsWarning, match="is an unnamed index, so it is no feature"):
            assert gm.score(source, "y", memory_limit=limit).names == ["x"]
    assert gm.score("a.csv", "y", drop="index", memory_limit=limit).names == ["x"]


def test_an_index_in_labels_and_in_pipelines():
    pd.Series(Y, name="y").to_csv("y.csv")
    frame = pd.DataFrame({"Unnamed: 0": np.arange(2000), "x": Y == "a"})
    assert gm.score(frame[["x"]], labels="y.csv", measure="mi").values.tolist() == [1]
    with pytest.warns(gm.MifsWarning, match="unnamed index"):
        assert MISelector(k=1).fit(frame, Y).get_support().tolist() == [False, True]
    assert len(mutual_info_classif(frame, Y)) == 2


@LIMITS
def test_a_class_named_na(limit):
    pd.DataFrame({"x": np.arange(2000) // 1000, "y": np.repeat(["NA", "EU"], 1000)}).to_csv(
        "a.csv", index=False
    )
    with pytest.warns(gm.MifsWarning, match="1,000 rows were left out for no target.*categories='y'"):
        gm.score("a.csv", "y", memory_limit=limit)
    assert gm.score("a.csv", "y", categories="y", measure="mi", memory_limit=limit).values.tolist() == [1]


@pytest.mark.parametrize(
    ("encoding", "cities"), [("cp1251", ["Москва", "Казань"]), ("gbk", ["北京", "上海"])]
)
def test_an_encoding_is_guessed_aloud(encoding, cities):
    Path("a.csv").write_text(f"city,y\n{cities[0]},a\n{cities[1]},b\n", encoding)
    with pytest.warns(gm.MifsWarning, match="not UTF-8 was read as .*encoding="):
        kept = gm.select("a.csv", "y", k=1, method="mim")
    assert kept.transform("a.csv")["city"].to_pylist() == cities


@LIMITS
def test_columns_that_tell_nothing_as_they_are(limit):
    table = {"id": [f"c{n}" for n in range(2000)], "review": [f"it was good on day {n}" for n in range(2000)]}
    with pytest.warns(gm.MifsWarning) as notes:
        gm.score(table, Y, memory_limit=limit)
    assert "text='review'" in str(notes[0].message) and "drop='id'" in str(notes[1].message)
    pd.DataFrame(table | {"y": Y}).to_csv("a.csv", index=False)
    with pytest.warns(gm.MifsWarning, match="only words are scored, and not 'id'; pass columns='rest'"):
        gm.score("a.csv", "y", text="review", memory_limit=limit)


def test_fractional_codes_are_classes_and_amounts_are_not():
    rng = np.random.default_rng(0)
    codes, amounts = 400 + rng.integers(0, 30, 3000) / 10, rng.normal(size=3000).round(1)
    assert sorted(gm.score_classes(codes[:, None], codes)) == sorted(set(codes))
    assert len(gm.score_classes(codes[:, None], amounts)) == 10


TEXT_COLUMNS = {
    "blank": lambda n: " " if n % 50 == 3 else f"{n}.5",
    "grouped": lambda n: f"${n * 7:,}",
    "share": lambda n: f"{n / 20}%",
    "iso": lambda n: str(np.datetime64("2020-01-01") + np.timedelta64(n, "D")),
    "written": lambda n: (pd.Timestamp("2020-01-01") + pd.Timedelta(days=n)).strftime("%d/%m/%Y"),
    "clock": lambda n: f"{n // 100}:{n % 60:02}",
    "padded": lambda n: f"{n // 200:03}",
    "words": lambda n: f"kind {n // 200}",
}


@LIMITS
def test_text_in_a_frame_scores_as_it_does_from_the_path(limit):
    frame = pd.DataFrame({name: list(map(cell, range(2000))) for name, cell in TEXT_COLUMNS.items()})
    frame["y"] = [f"{value:.3f}" for value in np.arange(2000) / 7]
    frame.to_csv("a.csv", index=False)
    scores, wanted = gm.score(frame, "y", memory_limit=limit), gm.score("a.csv", "y")
    assert_same(scores, wanted)
    for fitted in scores.keep(k="all"), wanted.keep(k="all"):
        assert fitted.transform(frame, codes=True).equals(fitted.transform("a.csv", codes=True).to_pandas())
        assert fitted.transform(frame)["grouped"].equals(frame["grouped"])


def test_a_blank_among_numbers():
    path = FAULTS / "blank_among_numbers.csv"
    assert gm.score(pd.read_csv(path), "y").values[0] == gm.score(path, "y").values[0] > 0.6


def test_text_that_a_file_would_be_refused_for_stays_categories():
    table = {"day": ["01/02/2024", "02/01/2024"] * 9, "zip": ["10", "20"] * 9}
    with pytest.warns(gm.MifsWarning, match="scored as categories.*--date-order"):
        assert gm.score(table, [0, 1] * 9).names == ["day", "zip"]
    scores = (
        gm.score(table, [0, 1] * 9, date_order="dmy", categories="zip").table.to_pandas().set_index("feature")
    )
    assert (scores.bins["zip"], scores.mi["day_month"]) == ("categorical", pytest.approx(1))


@pytest.mark.parametrize(
    ("python", "command"),
    [
        ("lower min_df to 2 or less", "lower --min-df to 2 or less"),
        ("say which with target_bins='quantile:10'", "say which with --target-bins quantile:10"),
        ("alpha must be above 0", "--alpha must be above 0"),
        ("raise fdr, or give k a number", "raise --fdr, or give -k a number"),
        ("use column_bins={'x': 'categorical'}", "use --column-bins x=categorical"),
        ("pass transpose=True if", "pass --transpose if"),
        ("X has no column 'min_df k=1'", "the data has no column 'min_df k=1'"),
        ("d/bins=3/min_df.csv: the file's row", "d/bins=3/min_df.csv: the file's row"),
    ],
)
def test_the_command_speaks_in_flags(python, command):
    assert in_flags(python) == command


def test_the_command_prints_each_note_once(capsys):
    Path("a.csv").write_text(",x,y\n0,1,a\n1,2,NA\n2,3,b\n")
    assert main(["score", "a.csv", "--target=y"]) == 0
    assert capsys.readouterr().err.splitlines() == [
        "gpu-mifs: note: column 'index' is an unnamed index, so it is no feature",
        "gpu-mifs: note: 1 row was left out for no target (empty, NA or the like); "
        "if such a word is a class, "
        "pass --categories y",
    ]
