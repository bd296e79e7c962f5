"""Results of featR and Logtalk, and inputs that trip other tools."""

import json
import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import gpu_mifs as gm
from tests.split_data import EXPECTS_NOTES

pytestmark = EXPECTS_NOTES

CASES = [
    path
    for tool in ("featr", "logtalk")
    for path in sorted(Path(__file__).parent.glob(f"cases/{tool}/*.json"))
]


def bits(value):
    return pytest.approx(value, abs=5e-4)


@pytest.fixture
def score(backend):
    def of_column(x, y, **options):
        return gm.score(np.asarray(x)[:, None], y, backend=backend, measure="mi", **options).values[0]

    return of_column


def test_the_cases_are_there():
    assert [sum(path.parent.name == tool for path in CASES) for tool in ("featr", "logtalk")] == [18, 8]


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_other_tools_results(backend, path):
    case = json.loads(path.read_text())
    tables = {name: path.with_name(file) for name, file in case["tables"].items()}
    call, data = (gm.score_tables, tables) if len(tables) > 1 else (gm.score, *tables.values())
    scores = call(data, case["target"], backend=backend, **{"measure": "mi"} | case["options"])
    wanted = {name: math.nan if value is None else value for name, value in case["scores"].items()}
    assert dict(zip(scores.names, scores.values, strict=True)) == pytest.approx(
        wanted, abs=1e-12, nan_ok=True
    )
    kept = [wanted[name] for name in scores.keep(**case["keep"]).names]
    assert kept == pytest.approx([wanted[name] for name in case["kept"]], abs=1e-9)
    for column in case.keys() & {"rows", "levels"}:
        assert {row["feature"]: row[column] for row in scores.table.to_pylist()} == case[column]
    if "winners" in case:
        won = {row["feature"]: row["origin"] for row in scores.collisions.to_pylist() if row["won"]}
        assert won == case["winners"]


@pytest.mark.parametrize(
    ("x", "y", "wanted"),
    [
        pytest.param([0] * 9 + [5], [0] * 9 + [1], 0.469, id="one value among zeros"),
        pytest.param([1] * 95 + [0] * 5, [1] * 95 + [0] * 5, 0.286, id="a common flag"),
        pytest.param([0] * 95 + [1] * 5, [1] * 95 + [0] * 5, 0.286, id="its complement"),
        pytest.param([-5, -5, 10**12, 10**12], [0, 0, 1, 1], 1, id="far values"),
        pytest.param([0, 0, 256, 256], [0, 0, 1, 1], 1, id="codes equal in a byte"),
        pytest.param([0] * 80 + [1] * 10 + [0] * 10, [0] * 80 + [1] * 10 + [2] * 10, 0.469, id="class codes"),
        pytest.param(np.arange(100_000) % 2, np.arange(100_000) % 2, 1, id="large counts"),
    ],
)
def test_known_scores(score, x, y, wanted):
    assert score(x, y) == bits(wanted)


def test_rescaling_keeps_the_score(backend):
    rng = np.random.default_rng(0)
    X = np.c_[
        rng.normal(size=500), rng.poisson(0.1, 500), rng.exponential(size=500) * (rng.random(500) < 0.3)
    ]
    y = X.sum(axis=1) > 0.3
    wanted = gm.score(X, y, backend=backend).values
    for scaled in (X * 1e-10, (X - X.mean(axis=0)) / X.std(axis=0)):
        assert gm.score(scaled, y, backend=backend).values == pytest.approx(wanted, abs=1e-12)


def test_a_rare_words_tf_idf_scores_as_its_presence(score):
    x, y = np.zeros(1000), np.arange(1000) % 2
    x[[0, 2, 4, 6, 7]] = [0.11, 0.52, 0.23, 0.34, 0.45]
    assert score(x, y) == pytest.approx(score(x, y, bins="presence"), abs=1e-12)


@pytest.mark.parametrize("levels", [255, 256, 257])
def test_levels_around_a_byte_stay_distinct(score, levels):
    x = np.arange(2 * levels) % levels
    assert score(x, x, bins="categorical") == pytest.approx(math.log2(levels), abs=1e-12)


def test_labels_of_any_type_give_the_same_score(score):
    rng = np.random.default_rng(1)
    y = rng.integers(0, 2, 200)
    x = y + rng.normal(size=200)
    forms = [y.astype(kind) for kind in (np.int8, bool, float, str, object)] + [1 - y, y.tolist(), y[:, None]]
    assert [score(x, form) for form in forms] == pytest.approx([score(x, y)] * len(forms), abs=1e-12)


@pytest.mark.parametrize("side", ["class", "feature"])
def test_a_high_order_does_not_underflow(score, side):
    x = np.arange(1000) % 100
    assert score(x, x, bins="categorical", alpha=200, side=side) == pytest.approx(math.log2(100), abs=1e-12)


def test_missing_is_a_level_unless_pairwise(backend):
    X, y = np.array([[0, 0, np.nan, np.nan], [0, 1, 1, 1]]).T, [0, 0, 1, 1]
    assert gm.score(X, y, measure="mi", backend=backend).values == bits([1, 0.311])
    assert gm.score(X, y, measure="mi", missing="pairwise", backend=backend).values == bits([0, 0.311])


def test_identifiers_do_not_outrank_a_signal(backend):
    rng = np.random.default_rng(2)
    y = np.arange(200) % 2
    table = pa.table({
        "id": [f"row {row}" for row in range(200)],
        "household": [f"house {row // 3}" for row in rng.permutation(200)],
        "noise": [0.3, 0.8] + [None] * 198,
        "signal": y + rng.normal(size=200),
    })  # fmt: skip
    assert gm.score(table, y, backend=backend).keep(k=1).names == ["signal"]


def test_a_mostly_zero_amount_keeps_its_magnitude(score):
    rng = np.random.default_rng(3)
    amount = np.r_[np.zeros(2760), rng.uniform(1, 100, 240)]
    y = np.where(amount > 0, amount > 50, rng.random(3000) < 0.5)
    assert score(amount, y) > 0.05
    assert score(amount, y, bins="presence") < 0.002


def test_the_first_of_identical_columns_is_kept(backend):
    x = np.arange(12) % 3
    assert gm.score(np.c_[x, x, x], x, backend=backend).keep(k=1).indices.tolist() == [0]


def test_csv_codes_with_leading_zeros_are_categories(backend, tmp_path):
    (path := tmp_path / "codes.csv").write_text("code,y\n" + "01,a\n1,b\n001,c\n" * 2)
    assert gm.score(path, "y", measure="mi", backend=backend).values == pytest.approx([math.log2(3)])


def test_a_fraction_after_600_000_integers(tmp_path):
    (path := tmp_path / "late.csv").write_text("x,y\n" + "1,a\n2,b\n" * 300_000 + "1.5,b\n")
    table = gm.score(path, "y", backend="numpy").table
    assert (table["rows"][0].as_py(), table["levels"][0].as_py()) == (600_001, 3)


def test_svmlight_features_are_named_by_their_ids(backend, tmp_path):
    (path := tmp_path / "words.svm").write_text(
        "# words\n1 qid:3 2:1 7:1 # first\n1 qid:3 7:2\n0 qid:4 2:1\n0\n"
    )
    scores = gm.score(path, measure="mi", backend=backend)
    assert scores.keep().names == ["7"]
    assert scores.values[scores.names.index("2")] == 0
    assert "0" not in scores.names


def test_word_counts_score_alike_dense_and_sparse(backend):
    rng = np.random.default_rng(4)
    y = rng.integers(0, 20, 900)
    X = rng.poisson(3 / np.arange(1, 301) * rng.random((20, 300))[y]).astype(float)
    for spec in ("presence", "auto"):
        wanted = gm.score(X, y, bins=spec, backend="numpy").values
        found = gm.score(sparse.csr_array(X), y, bins=spec, backend=backend).values
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-12)
