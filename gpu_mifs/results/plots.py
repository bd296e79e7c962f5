"""Pictures of results. Matplotlib is optional, and is imported only to draw one."""

import textwrap
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_mifs.errors import OptionError
from gpu_mifs.options import whole_number
from gpu_mifs.results.display import measure_name, shortened

if TYPE_CHECKING:
    from gpu_mifs.results.scores import Scores
    from gpu_mifs.results.selection import Selection

MOST_NAMED = 40  # more names would overlap, so the rows are numbered instead
MOST_EVENLY_SPACED = 500  # with more rows, the few best would be thinner than a pixel
LINE_LENGTH = 48  # of a label that still fits beside the longest names
SUMMED_METHODS = ("jmi", "disr")


def require_matplotlib() -> None:
    try:
        import_module("matplotlib")
    except ImportError as error:
        raise OptionError("a plot needs Matplotlib; install gpu_mifs with the extra plot") from error


def plot_scores(scores: "Scores", k: int, ax: Any) -> Any:
    ax = _bars(scores.keep(k=whole_number("k", k, 1)), ax)
    if scores.family_threshold is not None:
        label = "the best score of 5% of shuffles reaches this"
        ax.axvline(scores.family_threshold, color="C3", linestyle="--", label=label)
        ax.legend(loc="lower right", fontsize="small")
    return ax


def plot_selection(selection: "Selection", ax: Any) -> Any:
    if "method" not in selection.options:
        return _bars(selection, ax)
    ax, table, method = _axes(ax), selection.table, selection.options["method"]
    steps = np.arange(1, len(table) + 1)
    curves = {
        name: table[name].to_numpy() for name in ("relevance", "redundancy") if name in table.column_names
    }
    if method in SUMMED_METHODS:  # the sum grows with every pick, and would flatten the relevance
        curves["criterion per earlier pick"] = table["score"].to_numpy() / np.maximum(steps - 1, 1)
    elif method != "mim":
        curves["criterion"] = table["score"].to_numpy()
    for label, values in curves.items():
        ax.plot(values, steps, marker="o" if len(steps) <= MOST_NAMED else "", markersize=4, label=label)
    ax.axvline(0, color="0.6", linewidth=0.8, zorder=1)
    ax.legend(loc="lower right", fontsize="small")
    _label_rows(ax, selection, "pick")
    return ax


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    require_matplotlib()
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(8, 6), layout="constrained")[1]


def _bars(selection: "Selection", ax: Any) -> Any:
    ax, values = _axes(ax), selection.table["score"].to_numpy()
    ranks = np.arange(1, len(values) + 1)
    if len(values) <= MOST_NAMED:
        ax.barh(ranks, values)
    else:  # one shape, where thousands of bars would take minutes
        ax.fill_betweenx(ranks, values, step="mid").sticky_edges.x.append(0)
    _label_rows(ax, selection, "rank")
    return ax


def _label_rows(ax: Any, selection: "Selection", numbered_as: str) -> None:
    """The features run down the side, best first, where long names have room."""
    method = f" by {selection.options['method']}" if "method" in selection.options else ""
    ax.set_title(f"{len(selection):,} of {selection.input_features:,} features{method}")
    ax.set_xlabel(textwrap.fill(measure_name(selection.options), LINE_LENGTH))
    ax.set_ylim(len(selection) + 0.6, 0.4)
    ax.locator_params(axis="x", nbins=6)
    if len(selection) > MOST_NAMED:
        ax.set_ylabel(numbered_as)
        if len(selection) > MOST_EVENLY_SPACED:
            ax.set(yscale="log", ylim=(len(selection), 1))
        return
    labels, families = _drawable(selection.names)
    # Otherwise a name with two dollar signs would be read as a formula.
    style = {"parse_math": False, "usetex": False, "fontfamily": families, "fontsize": "small"}
    ax.set_yticks(range(1, len(labels) + 1), labels, **style)


def _drawable(names: list[str]) -> tuple[list[str], list[str]]:
    """Short labels, and font families that cover them. A sign that no font has is escaped."""
    from matplotlib import font_manager

    def lacking_in(path: str, signs: set[str]) -> set[str]:
        font = font_manager.get_font(path)
        return {sign for sign in signs if not font.get_char_index(ord(sign))}

    default = font_manager.FontProperties()
    families = list(default.get_family())
    lacking = lacking_in(font_manager.findfont(default), set("".join(map(shortened, names))))
    installed = font_manager.fontManager.ttflist
    regular = {font.name for font in installed if (font.style, font.weight) == ("normal", 400)}
    # Last Resort has every sign, but only as a box.
    for family in sorted(name for name in regular if not name.startswith("Last Resort")):
        if not lacking:
            break
        left = lacking_in(font_manager.findfont(font_manager.FontProperties(family=[family])), lacking)
        if left != lacking:
            families, lacking = [*families, family], left
    escapes = {ord(sign): ascii(sign)[1:-1] for sign in lacking}
    return [shortened(shortened(name).translate(escapes)) for name in names], families


def plot_sides(scores: "Scores", other: "Scores", ax: Any) -> Any:
    side = "class" if scores.options["side"] == "feature" else "feature"
    if getattr(other, "options", None) != scores.options | {"side": side} or other.names != scores.names:
        raise OptionError(f"other_side must be the scores of the same call but with side={side!r}")
    if scores.options["alpha"] == 1 or set(scores.table["bins"].to_pylist()) != {"presence"}:
        raise OptionError(
            "the two sides are drawn for words, and differ only away from order 1; "
            "score with bins='presence' and an alpha such as 2"
        )
    ax, table = _axes(ax), scores.table
    rate = table["present"].to_numpy() / np.maximum(table["rows"].to_numpy(), 1)
    for side in ("class", "feature"):
        values = (scores.values if side == scores.options["side"] else other.values)[scores.ranking]
        drawn = values > 0
        zeros = np.count_nonzero(values == 0)
        label = f"{side} side" + (f" ({zeros:,} score 0 and are not drawn)" if zeros else "")
        # Rasterized, or 50,000 points would make a PDF or an SVG slow to open.
        ax.plot(rate[drawn], values[drawn], ".", markersize=4, alpha=0.5, label=label, rasterized=True)
        if drawn.any():
            ax.set(xscale="log", yscale="log")
    ax.set_title(f"{len(scores):,} features on both sides")
    ax.set_xlabel("share of the rows in which the feature is present")
    ax.set_ylabel(f"Arimoto information of order {scores.options['alpha']:g}, in bits")
    ax.legend(loc="lower right", fontsize="small", markerscale=2)
    return ax
