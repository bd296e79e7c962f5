"""What each picture holds. Drawing one also shows that it fits, since Matplotlib's warnings are errors."""

import math
import os
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs.cli import main
from tests import reference
from tests.test_selection import information, sided

rng = np.random.default_rng(0)
y = rng.integers(0, 2, 200)
X = (rng.random((200, 6)) < 0.05 + y[:, None] * np.linspace(0.1, 0.6, 6)).astype(int)
WORDS = {"bins": "presence", "backend": "numpy"}


def drawn(result, **options):
    figure = Figure(figsize=(8, 6), layout="constrained")
    ax = figure.subplots()
    assert result.plot(ax=ax, **options) is ax
    figure.draw_without_rendering()
    return ax


def both_sides(X, side="class", **options):
    other = gm.score(X, y, side="class" if side == "feature" else "feature", **options)
    return curves(drawn(gm.score(X, y, side=side, **options), other_side=other))


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def curves(ax):
    return {line.get_label(): line for line in ax.lines if not line.get_label().startswith("_")}


def test_top_scores_best_first():
    scores, expected = gm.score(X, y, measure="mi", **WORDS), np.array([information(x, y) for x in X.T])
    best = np.argsort(-expected)[:3]
    for ax in drawn(scores, k=3), drawn(scores.keep(k=3)):
        assert names(ax) == list(map(str, best)) and ax.yaxis_inverted()
        assert [bar.get_width() for bar in ax.patches] == pytest.approx(expected[best])
        assert not curves(ax)


def test_bars_show_their_chance_and_words_their_class():
    words = np.c_[X, 1 - X[:, 5]]
    ax, chance = (
        drawn(gm.score(words, y, **WORDS)),
        np.array([reference.chance(x.tolist(), y.tolist()) for x in words.T]),
    )
    order, (scores, chances) = list(map(int, names(ax))), ax.containers
    ends = [bar.get_x() + bar.get_width() for bar in chances]
    assert ends == pytest.approx([information(x, y) for x in words.T[order]])
    assert [bar.get_width() for bar in scores] == pytest.approx(ends - chance[order])
    colours = [bar.get_facecolor() for bar in scores]
    assert [colours.count(colour) for colour in colours] == [1 if word == 6 else 6 for word in order]
    assert {text.get_text() for text in ax.get_legend().get_texts()} == {"0", "1", "chance, taken off"}


def test_each_class_gets_a_panel():
    by_class = gm.score_classes(np.c_[X, 1 - X], np.where(y, "$5 to $x_{", "no"), **WORDS)
    figure = gm.plot_classes(by_class, k=3, figure=Figure(layout="constrained"))
    figure.draw_without_rendering()
    assert {ax.get_title(): names(ax) for ax in figure.axes} == {
        label: own.keep(k=3).names for label, own in by_class.items()
    }
    with pytest.raises(gm.OptionError, match="1 to 64 classes, not 65"):
        gm.plot_classes(dict.fromkeys(range(65), by_class["no"]))


@pytest.mark.parametrize("flags", [[], ["--per-class"]])
def test_the_commands_plot_follows_k(flags, tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *given, **options: figures.append(figure))
    np.savez(tmp_path / "words.npz", X=np.tile(X, 6), y=y)
    assert main(["score", str(tmp_path / "words.npz"), "-k=27", f"--plot={tmp_path / 'p.png'}", *flags]) == 0
    assert [len(names(ax)) for ax in figures[0].axes] == [27] * (1 + len(flags))


def test_threshold_of_a_permutation_test():
    scores = gm.score(X, y, permutations=39, **WORDS)
    [line], [kept_line] = drawn(scores).lines, drawn(scores.keep(k=2)).lines
    assert kept_line.get_xdata() == line.get_xdata()
    above = scores.table["score"].to_numpy() > line.get_xdata()[0]
    assert above.any()
    assert above.tolist() == (scores.table["p_family"].to_numpy() <= 0.05).tolist()


@pytest.mark.filterwarnings("ignore:no installed font")
def test_awkward_names():
    given = ["from $5 to $x_{", "W" * 300, "Привет", "two\nlines", "\U00013000", "日本語"]
    ax = drawn(gm.score(X, y, names=given, **WORDS))
    assert {"from $5 to $x_{", "Привет", "two\\nlines"} <= set(names(ax))
    assert {"\U00013000", "\\U00013000"} & set(names(ax))  # as the installed fonts allow
    assert ax.get_position().width > 0.3


def test_nothing_to_draw():
    assert names(drawn(gm.score(X, y, **WORDS).keep(k=0))) == []
    assert names(drawn(gm.select(X, y, k=0, **WORDS))) == []
    assert names(drawn(gm.score([[0, np.nan], [1, np.nan]], [0, 1], missing="pairwise"))) == ["0"]
    sides = both_sides(X * 0, alpha=math.inf, **WORDS)
    assert [label.split(" side ")[1] for label in sides] == ["(6 score 0 and are not drawn)"] * 2


def test_fifty_thousand_features():
    wide = sparse.random_array((200, 50_000), density=0.01, format="csr", random_state=0)
    scores = gm.score(wide, y, alpha=2, **WORDS)
    assert len(names(drawn(scores))) == 20
    ax = drawn(scores, k=50_000)
    assert len(ax.get_children()) < 20 and ax.get_ylim() == (50_000, 1)
    assert all(line.get_rasterized() for line in both_sides(wide, alpha=2, **WORDS).values())


@pytest.mark.parametrize("scored_side", ["class", "feature"])
def test_both_sides_by_word_rate(scored_side):
    lines = both_sides(X, scored_side, alpha=2, **WORDS)
    for side in "class", "feature":
        expected = sorted((x.mean(), sided(x, y, 2, side)) for x in X.T)
        np.testing.assert_allclose(sorted(map(tuple, lines[f"{side} side"].get_xydata())), expected)


@pytest.mark.parametrize(
    ("method", "labels"),
    [
        ("mrmr", ["relevance", "redundancy", "criterion"]),
        ("mim", ["relevance"]),
        ("cmim", ["relevance", "criterion"]),
        ("jmi", ["relevance", "criterion per earlier pick"]),
    ],
)
def test_greedy_run_as_saved_and_loaded(method, labels, tmp_path):
    picked = gm.select(X, y, k=3, method=method, **WORDS)
    picked.save(tmp_path / "picked.json")
    ax, picks = drawn(gm.load(tmp_path / "picked.json")), X.T[picked.indices]
    lines = {label: line.get_xdata() for label, line in curves(ax).items()}
    assert names(ax) == picked.names and list(lines) == labels
    assert lines["relevance"] == pytest.approx([information(x, y) for x in picks])
    if method == "mrmr":
        assert lines["redundancy"][:2] == pytest.approx([0, information(picks[0], picks[1])])
    if method == "jmi":
        assert lines[labels[1]][2] == pytest.approx(
            np.mean([information(2 * picks[2] + s, y) for s in picks[:2]])
        )


def test_refusals():
    with pytest.raises(gm.OptionError, match="an alpha such as 2"):
        both_sides(X, **WORDS)
    with pytest.raises(gm.OptionError, match="bins='presence'"):
        both_sides(X, alpha=2, bins="categorical")
    scores = gm.score(X, y, alpha=2, **WORDS)
    with pytest.raises(gm.OptionError, match="side='feature'"):
        scores.plot(other_side=scores)
    with pytest.raises(gm.OptionError, match="k must be a whole number of 1 or more"):
        scores.plot(k=0)


def test_makes_its_own_axes():
    from matplotlib import pyplot

    matplotlib.use("agg")
    ax = gm.score(X, y, **WORDS).plot()
    pyplot.close(ax.figure)
    assert len(names(ax)) == 6


@pytest.fixture
def arguments(tmp_path):
    np.savetxt(tmp_path / "words.csv", np.c_[X, y], "%d", ",", header="a,b,c,d,e,f,y", comments="")
    return [str(tmp_path / "words.csv"), "--target", "y", "--backend", "numpy", "--plot"]


@pytest.mark.parametrize(
    ("command", "name", "start"),
    [("score", "a.png", b"\x89PNG"), ("select", "a.pdf", b"%PDF"), ("score", "a.svg", b"<?xml")],
)
def test_command_writes_a_picture(command, name, start, arguments, tmp_path, capsys):
    assert main([command, *arguments, str(tmp_path / name)]) == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_says_how_to_install_matplotlib(arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(gm.OptionError, match="the extra plot"):
        gm.score(X, y, **WORDS).plot()
    assert main(["score", *arguments, str(tmp_path / "a.png")]) == 2
    out, err = capsys.readouterr()
    assert out == "" and "the extra plot" in err


@pytest.mark.parametrize("flags", [[], ["--per-class"]])
def test_a_closed_pipe_does_not_lose_the_plot(tmp_path, flags):
    (data := tmp_path / "data.csv").write_text("x,y\n" + "1,a\n2,b\n" * 9)
    reader, writer = os.pipe()
    os.close(reader)
    command = [
        sys.executable,
        "-u",
        "-m",
        "gpu_mifs",
        "score",
        data,
        "--target=y",
        f"--plot={tmp_path}/p.png",
    ]
    assert subprocess.run([*command, *flags], stdout=writer, check=False).returncode == 141
    os.close(writer)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
