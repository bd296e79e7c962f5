"""`resamples`, against `select` on the same half-samples of the codes."""

import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs.cli import main
from gpu_mifs.sklearn import MISelector
from tests import split_data
from tests.split_data import EXPECTS_NOTES, assert_same

pytestmark = EXPECTS_NOTES
ROWS, FEATURES, RUNS = 121, 12, 4


def example():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, ROWS)
    X = (rng.normal(size=(ROWS, FEATURES)) + y[:, None] * np.linspace(0, 1, FEATURES)).clip(0)
    return np.where(rng.random(X.shape) < 0.1 * (np.arange(FEATURES) % 2), np.nan, X), y


def by_hand(X, y, seed, sample_weight=None, **options):
    """Which features each half-sample picks, as runs by features."""
    everything = gm.score(X, y, sample_weight=sample_weight).keep(k="all")
    codes = everything.transform(X, codes=True)[:, np.argsort(everything.indices)]
    codes, picked = np.where(np.isnan(X), np.nan, codes), np.zeros((RUNS, FEATURES), bool)
    for run in range(RUNS):
        random = np.random.default_rng([seed, run])
        if sample_weight is None:
            rows = random.choice(ROWS, ROWS // 2, replace=False, shuffle=False)
        else:
            rows = np.repeat(np.arange(ROWS), random.binomial(sample_weight, 0.5))
        picked[run, gm.select(codes[rows], y[rows], bins="categorical", **options).indices] = True
    return picked


def nogueira(picked):
    mean = picked.mean()
    return 1 - picked.var(axis=0, ddof=1).mean() / (mean * (1 - mean))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "mrmr", "include": 0},
        {"method": "mim", "missing": "pairwise"},
        {"method": "cmim", "sample_weight": np.arange(ROWS) % 2 + 1},
    ],
    ids=lambda options: options.get("method"),
)
def test_frequencies_and_stability(backend, container, options):
    X, y = example()
    picked = gm.select(container(X), y, k=4, resamples=RUNS, seed=5, backend=backend, **options)
    wanted = by_hand(X, y, 5, k=4, **options)
    assert picked.names == gm.select(container(X), y, k=4, **options).names
    assert picked.table["frequency"].to_pylist() == wanted.mean(axis=0)[picked.indices].tolist()
    assert picked.stability == pytest.approx(nogueira(wanted)) and picked.stability < 1
    listed = picked.frequencies.to_pydict()
    assert listed["frequency"] == sorted(wanted.mean(axis=0)[listed["index"]], reverse=True)
    assert set(listed["index"]) == {*np.flatnonzero(wanted.any(axis=0)), *picked.indices}


def test_real_features_are_stable_and_noise_is_not():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 300)), rng.integers(0, 2, 600)
    assert gm.select(X, y, k=3, resamples=20).stability < 0.25
    X[:, :3] += 2 * y[:, None]
    picked = MISelector(3, resamples=20).fit(X, y).selection_
    assert (picked.stability, picked.table["frequency"].to_pylist()) == (1, [1, 1, 1])
    assert gm.select(X, y, k=3).stability is None


def test_half_samples_take_as_many_picks_as_auto_found():
    X, y = example()
    found = gm.select(X, y, k="auto", resamples=RUNS)
    assert len(found) and found.frequencies == gm.select(X, y, k=len(found), resamples=RUNS).frequencies


def test_fewer_picks_are_those_of_a_shorter_run_and_all_is_saved(tmp_path):
    X, y = example()
    gm.select(X, y, k=5, resamples=RUNS).save(path := tmp_path / "picked.json")
    got, wanted = gm.load(path).keep(2), gm.select(X, y, k=2, resamples=RUNS)
    assert_same(got, wanted)
    assert (got.stability, got.frequencies) == (wanted.stability, wanted.frequencies)
    document = json.loads(path.read_text())
    document["resampled"]["picks"][0][0] = 99
    path.write_text(json.dumps(document))
    with pytest.raises(gm.InputError, match="half-samples are inconsistent"):
        gm.load(path)


def test_in_groups_with_weights_a_condition_and_several_labels():
    table, weights = split_data.mixed_table(), np.random.default_rng(0).random(split_data.ROWS)
    X, y = split_data.words()
    for data, options in [
        ((table, "y"), {"given": "flag", "sample_weight": weights, "k": "auto"}),
        ((X, np.c_[y == 0, y < 2, y == 3]), {"k": 3}),
    ]:
        got, wanted = (gm.select(*data, resamples=3, memory_limit=own, **options) for own in ("150kB", None))
        assert_same(got, wanted)
        assert got.frequencies == wanted.frequencies and wanted.table["frequency"][0].as_py() > 0


def test_the_plot_has_a_bar_for_each_feature_that_was_ever_picked(tmp_path):
    X, y = example()
    picked = gm.select(X, y, k=3, resamples=RUNS)
    ax, listed = picked.plot(ax=Figure().subplots()), picked.frequencies.to_pydict()
    bars = sorted(ax.patches, key=lambda bar: bar.get_y())
    assert [bar.get_width() for bar in bars] == listed["frequency"]
    assert [label.get_text() for label in ax.get_yticklabels()] == listed["feature"]
    assert picked.plot(steps=True, ax=Figure().subplots()).get_title() == "3 of 12 features by classwise"
    np.savez(data := tmp_path / "data.npz", X=X, y=y)
    assert main(["select", str(data), "--resamples", "3", "--plot", str(tmp_path / "often.svg")]) == 0
    assert "3 half-samples" in (tmp_path / "often.svg").read_text()


def test_one_resample_is_refused():
    with pytest.raises(gm.OptionError, match="2 or more"):
        gm.select(*example(), resamples=1)
