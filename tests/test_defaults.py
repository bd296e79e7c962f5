"""The defaults on inputs that mislead a plain ranking by mutual information."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import TfidfTransformer

import gpu_mifs as gm
from gpu_mifs.cli import main

CASES = Path(__file__).parent / "cases"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def row_of(result, name):
    return next(row for row in result.table.to_pylist() if row["feature"] == name)


def test_what_the_defaults_are():
    X, y = np.arange(40)[:, None] % 4, np.arange(40) % 2
    assert [gm.score(X, y, alpha=alpha).options["measure"] for alpha in (1, 2)] == ["corrected_mi", "mi"]
    assert {"mi", "chance"} <= set(gm.score(X, y).table.column_names)
    chosen = [gm.select(X, y, **given).options for given in ({}, {"alpha": 2}, {"method": "jmi"})]
    assert [(own["method"], own["measure"]) for own in chosen] == [
        ("classwise", "corrected_mi"), ("mrmr", "mi"), ("jmi", "mi"),
    ]  # fmt: skip
    assert gm.pairwise(X).tolist() == [[2]]


def test_a_flag_leads_noise_on_few_rows(backend):
    path = CASES / "flag_among_noise.csv"
    assert gm.score(path, "y", backend=backend).keep(k=1).names == ["flag"]
    assert gm.select(path, "y", k=1, backend=backend).names == ["flag"]


def test_a_flag_that_is_right_85_times_in_100_nearly_always_leads():
    wins = 0
    for rng in map(np.random.default_rng, range(30)):
        y = np.arange(60) % 2
        wins += gm.score(np.c_[y ^ (rng.random(60) < 0.15), rng.normal(size=(60, 20))], y).ranking[0] == 0
    assert wins >= 28


@pytest.mark.parametrize("bins", ["auto", "auto:10"])
def test_one_row_more_beside_a_spike_is_no_cliff(bins):
    frame = pd.read_csv(CASES / "spike.csv")
    whole, shorter = (gm.score(rows, "y", bins=bins).table.to_pylist()[0] for rows in (frame, frame[:-1]))
    assert abs(whole["levels"] - shorter["levels"]) <= 1
    assert whole["mi"] == pytest.approx(shorter["mi"], abs=0.05)


def test_spikes_never_leave_fewer_levels_than_quantiles(rng):
    spiky = rng.normal(size=(150, 40)) * (rng.random((150, 40)) < np.linspace(0.6, 0.8, 40))
    iris, y = load_iris(return_X_y=True)
    for X in (spiky, iris):
        auto, plain = (
            gm.score(X, y, bins=bins).table.sort_by("index") for bins in ("auto:10", "quantile:10")
        )
        assert (auto["levels"].to_numpy() >= plain["levels"].to_numpy()).all()


@pytest.mark.parametrize(("rows", "classes", "bins"), [(60, 2, 3), (500, 2, 5), (1000, 4, 5), (9000, 2, 10)])
def test_bins_follow_the_rows_and_the_classes(rng, rows, classes, bins):
    table = gm.score(rng.normal(size=(rows, 1)), np.arange(rows) % classes).table
    assert table["bins"].to_pylist() == [f"quantile:{bins}"]


@pytest.mark.parametrize(("rows", "bins"), [(50, 3), (360, 6), (5000, 10)])
def test_a_numeric_targets_bins_follow_the_rows(rng, rows, bins):
    assert len(gm.score_classes(rng.normal(size=(rows, 1)), rng.normal(size=rows))) == bins


def test_many_levels_of_noise_score_nothing(rng):
    y = rng.random(1000) < 0.5
    scores = gm.score(
        {
            "zip": np.char.add("z", rng.integers(0, 150, 1000).astype(str)),
            "real": y ^ (rng.random(1000) < 0.35),
        },
        y,
    )
    assert scores.ranking.tolist() == [1, 0]
    assert abs(scores.values[0]) < 0.02 < row_of(scores, "zip")["mi"]


def test_a_row_number_is_not_picked_before_a_real_feature(rng):
    a = rng.normal(size=1000)
    b = a + rng.normal(size=1000)
    y = a + b + rng.normal(size=1000) > 0
    assert gm.select({"row_id": np.arange(1000), "a": a, "b": b}, y, k=2).names == ["b", "a"]


def test_a_target_of_ages(rng):
    age = rng.integers(18, 60, 500)
    table = {"noise": rng.normal(size=500), "real": age + 15 * rng.normal(size=500) > 40}
    assert gm.score(table, age).ranking.tolist() == [1, 0]
    assert gm.select(table, age, k="auto").names == ["real"]


def test_a_month_scores_the_same_as_a_number_and_as_text(rng):
    month = rng.integers(1, 13, 3000)
    number, text = gm.score({"number": month, "text": month.astype(str)}, month == 6).values
    assert number == pytest.approx(text, abs=1e-12)


def test_tf_idf_of_rare_words_is_picked_as_their_presence(rng):
    y = rng.integers(0, 4, 1500)
    counts = sparse.csr_array(rng.poisson(0.04 * rng.random((4, 300))[y] ** 2))
    weights = TfidfTransformer().fit_transform(counts)
    assert gm.select(weights, y, k=20).names == gm.select(weights, y, k=20, bins="presence").names


MAIL = {"body": ["win cash", "win prize", "see you", "at lunch"], "y": ["spam", "spam", "ham", "ham"]}


@pytest.mark.parametrize(("direction", "first"), [("for", "at"), ("against", "win"), ("both", "win")])
def test_a_class_lists_its_own_words_first(backend, direction, first):
    ham = gm.score_classes(MAIL, "y", text="body", direction=direction, backend=backend)["ham"]
    assert ham.keep(k=1).names == [first]
    assert [(row_of(ham, word)["rate"], row_of(ham, word)["rate_elsewhere"]) for word in ("see", "win")] == [
        (0.5, 0), (0, 1),
    ]  # fmt: skip
    if direction == "for":
        assert set(ham.keep(k=4).names) == set(ham.keep(threshold=-1).names) == {"see", "you", "at", "lunch"}
    assert ("win" in ham.keep().names) == (direction != "for")


def test_a_direction_without_words_is_refused():
    with pytest.raises(gm.OptionError, match="only under bins='presence'"):
        gm.score_classes([[0], [2], [1], [0]], [0, 1, 1, 0], direction="against")


@pytest.mark.parametrize(
    ("y", "cause"), [(["a"] * 6, "just one class"), (list("abcdef"), "class of its own")]
)
def test_picks_for_a_useless_target_are_called_arbitrary(y, cause):
    with pytest.warns(gm.MifsWarning, match=f"the picks are arbitrary, because .*{cause}"):
        gm.select([[0], [1]] * 3, y, k=1)


def test_the_direction_is_a_flag_and_is_saved(tmp_path, capsys):
    pd.DataFrame(MAIL).to_csv(path := tmp_path / "mail.csv", index=False)
    command = ["score", str(path), "--text=body", "--target=y", "--direction=against", "-k=1"]
    assert main([*command, "--per-class"]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith('"ham","win"')
    assert main(command) == 2
    gm.score_classes(MAIL, "y", text="body")["ham"].keep(k=2).save(tmp_path / "ham.json")
    assert gm.load(tmp_path / "ham.json").options["direction"] == "for"


def test_one_document_of_a_tiny_class_does_not_claim_a_word(backend):
    texts = ["cts vs"] * 90 + ["vs"] * 10 + ["deal"] * 100 + ["cts oil"]
    news = {"body": texts, "y": ["earn"] * 100 + ["acq"] * 100 + ["fuel"]}
    cts = row_of(gm.score(news, "y", text="body", backend=backend), "cts")
    assert (cts["top_class"], cts["rate"], cts["rate_elsewhere"]) == ("earn", 0.9, 1 / 101)


@pytest.mark.parametrize("bins", ["auto", "width:2", "quantile:3", "presence"])
@pytest.mark.parametrize("kind", ["counts", "stored zeros", "weights"])
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
def test_sparse_features_are_words_under_any_bins(backend, rng, layout, kind, bins):
    y = rng.integers(0, 3, 400)
    X = rng.poisson(np.geomspace(0.02, 9, 12) * rng.random((3, 12))[y]).astype(float)
    if kind == "weights":
        X = np.where(rng.random(X.shape) < 0.03, np.nan, X * rng.normal(size=X.shape))
    data = layout(X + (kind == "stored zeros"))
    data.data -= kind == "stored zeros"
    table = gm.score(data, y, bins=bins, backend=backend).table.sort_by("index").to_pydict()
    held = np.array([np.count_nonzero(np.nan_to_num(X[y == label]), axis=0) for label in range(3)])
    sizes, present = np.bincount(y), held.sum(axis=0)
    evidence = [
        [n * math.log(n * 400 / (total * size)) if n else 0 for n, size in zip(column, sizes, strict=True)]
        for column, total in zip(held.T, present, strict=True)
    ]
    top = np.argmax(evidence, axis=1)
    assert (table["present"], table["top_class"]) == (present.tolist(), top.tolist())
    assert table["rate"] == pytest.approx(held[top, np.arange(12)] / sizes[top])


def test_a_word_in_every_document_speaks_for_no_class(backend):
    table = gm.score({"body": ["the cat", "the dog"] * 3, "y": [0, 1] * 3}, "y", text="body", backend=backend)
    assert [row_of(table, "the")[name] for name in ("top_class", "rate", "rate_elsewhere")] == [None, 1, 1]


def test_an_empty_result_says_why(rng):
    y = np.arange(200) % 2
    with pytest.warns(gm.MifsWarning, match="every feature is constant") as caught:
        assert len(gm.select(np.ones((200, 3)), y)) == 0
    assert caught[0].filename == __file__
    with pytest.warns(gm.MifsWarning, match="every feature is constant"):
        assert len(gm.score(np.ones((200, 3)), y).keep()) == 0
    with pytest.warns(gm.MifsWarning, match="best of 50 features is not beyond chance"):
        assert len(gm.select(rng.normal(size=(200, 50)), y, k="auto")) == 0
    with pytest.warns(gm.MifsWarning, match="just one class"):
        assert len(gm.select(rng.normal(size=(200, 50)), y * 0, k="auto")) == 0


def test_the_command_notes_a_warning(tmp_path, capsys):
    (path := tmp_path / "flat.csv").write_text("x,y\n" + "1,a\n1,b\n" * 3)
    assert main(["select", str(path), "--target=y", "-k=auto"]) == 0
    assert capsys.readouterr().err.startswith("gpu-mifs: note: nothing was picked, because every feature")


@pytest.mark.parametrize("kind", [int, float, str, bool, "category"])
def test_a_target_among_the_features_is_noticed(rng, kind):
    frame = pd.DataFrame({"x": rng.normal(size=99), "y": pd.Series(rng.integers(0, 2, 99)).astype(kind)})
    for call in (gm.select, gm.score):
        for target in (frame.y, frame.y.to_numpy()) if kind in (int, float, bool) else [frame.y]:
            with pytest.warns(gm.MifsWarning, match="X holds the target: its feature 'y'"):
                call(frame, target)
        call(frame, "y")


def test_a_target_among_a_matrixs_columns_is_noticed(rng):
    X = rng.normal(size=(99, 4))
    with pytest.warns(gm.MifsWarning, match="X holds the target: its feature '2'"):
        gm.select(X, X[:, 2])
    gm.select(X, np.append(X[:-1, 2], 0.5))
