"""Pictures of results. Matplotlib is optional, and is imported only to draw one."""

import math
import textwrap
from collections.abc import Mapping
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from gpu_mifs.errors import OptionError, counted, warn
from gpu_mifs.options import whole_number
from gpu_mifs.pairs.search import FAMILY_LEVEL
from gpu_mifs.results.display import conditions, measure_name, shortened, stability_in_words
from gpu_mifs.results.record import SelectionRecord

MOST_NAMED = 40  # more names would overlap, so the rows are numbered instead
MOST_EVENLY_SPACED = 500  # with more rows, the few best would be thinner than a pixel
LINE_LENGTH = 48  # of a label that still fits beside the longest names
MOST_PANELS, MOST_COLOURS = 64, 18
CHANCE_COLOUR = "0.8"
AS_TEXT = {"parse_math": False, "usetex": False}  # or a name with two dollar signs would be read as a formula
SUMMED_METHODS = ("jmi", "disr")


class Ranked(Protocol):
    """Scores, or a selection."""

    def keep(self, k: int | str) -> SelectionRecord: ...


def require_matplotlib() -> None:
    try:
        import_module("matplotlib")
    except ImportError as error:
        raise OptionError("a plot needs Matplotlib; install gpu_mifs with the extra plot") from error


def plot_scores(scores: Ranked, k: int | str, ax: Any) -> Any:
    return _bars(_best(scores, k), ax)


def _best(result: Ranked, k: int | str) -> SelectionRecord:
    """The features to draw, of which `k` must ask for at least one."""
    return result.keep(k=k if k == "all" else whole_number("k", k, 1))


def plot_classes(by_class: Mapping[Any, Ranked], *, k: int | str = 10, figure: Any = None) -> Any:
    """Draws the `k` best features of each class, from `score_classes`. Returns the Matplotlib figure."""
    if not 0 < len(by_class) <= MOST_PANELS:
        raise OptionError(
            f"a plot holds 1 to {MOST_PANELS} classes, not {len(by_class):,}; give gm.plot_classes fewer"
        )
    kept = [_best(own, k) for own in by_class.values()]
    across = math.ceil(math.sqrt(len(kept)))
    down, bars = math.ceil(len(kept) / across), min(max(map(len, kept)), MOST_NAMED)
    figure = figure or _new_figure()
    figure.set_size_inches(3.6 * across, (0.9 + 0.2 * max(bars, 4)) * down + 0.6)
    for number, (label, own) in enumerate(zip(by_class, kept, strict=True)):
        ax = figure.add_subplot(down, across, number + 1)
        keys = _draw_bars(ax, own, [_colour(number)] * len(own))
        _label_rows(ax, own, "rank")
        [title], families = _drawable([str(label)])
        ax.set_title(title, fontfamily=families, **AS_TEXT)
        ax.set_xlabel("")
        ax.locator_params(axis="x", nbins=3)
    figure.supxlabel(measure_name(kept[0].options) + ", against the other classes", fontsize="medium")
    if kept[0].options.get("direction") == "against":
        figure.suptitle("Words that each class avoids")
    if keys:
        figure.legend(keys.values(), keys, loc="outside upper right", fontsize="small")
    return figure


def plot_selection(selection: SelectionRecord, ax: Any) -> Any:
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
        label = "criterion, added over the classes" if method == "classwise" else "criterion"
        curves[label] = table["score"].to_numpy()
    (colours, classes), keys = _class_colours(selection), {}
    for number, (label, values) in enumerate(curves.items()):
        # Where words have the colours of their classes, the curves are told apart by their dashes.
        style = {"color": "0.2", "linestyle": [":", "--", "-"][number - len(curves)]} if classes else {}
        marker = "o" if len(steps) <= MOST_NAMED and not classes else ""
        [keys[label]] = ax.plot(values, steps, marker=marker, markersize=4, label=label, **style)
    if classes:
        ax.scatter(values, steps, color=colours, zorder=3)
    if "gained" in table.column_names and not (gained := np.array(table["gained"].to_pylist(), bool)).all():
        keys["within chance"] = ax.scatter(
            values[~gained], steps[~gained], marker="x", color="black", zorder=4
        )
    ax.axvline(0, color="0.6", linewidth=0.8, zorder=1)
    _legend(ax, keys | classes)
    _label_rows(ax, selection, "pick")
    return ax


def plot_frequencies(selection: SelectionRecord, ax: Any) -> Any:
    """Draws how often the half-samples picked each feature, for the selection and its chief rivals."""
    assert selection.frequencies is not None and selection.stability is not None
    shown, ax = selection.frequencies.to_pydict(), _axes(ax)
    shares, is_selected = np.array(shown["frequency"]), np.array(shown["selected"], bool)
    most_others = max(MOST_NAMED - len(selection), 0) if len(selection) < MOST_NAMED else len(selection)
    rows = np.flatnonzero(is_selected | (np.cumsum(~is_selected) <= most_others))
    ranks, keys, method = np.arange(1, len(rows) + 1), {}, selection.options["method"]
    for label, own, colour in (
        ("selected", is_selected[rows], _colour(0)),
        ("picked only in half-samples", ~is_selected[rows], CHANCE_COLOUR),
    ):
        if own.any() and len(rows) <= MOST_NAMED:
            keys[label] = ax.barh(ranks[own], shares[rows[own]], color=colour)
        elif own.any():
            keys[label] = ax.hlines(ranks[own], 0, shares[rows[own]], color=colour)
    if len(rows) <= MOST_NAMED:
        labels, families = _drawable([shown["feature"][row] for row in rows])
        ax.set_yticks(ranks, labels, fontfamily=families, fontsize="small", **AS_TEXT)
    ax.set(
        xlim=(0, 1),
        ylim=(len(rows) + 0.6, 0.4),
        title=f"{counted(len(selection), 'feature')} by {method}, {stability_in_words(selection.stability)}",
        ylabel="rank" if len(rows) > MOST_NAMED else "",
    )
    label = f"share of the {selection.options['resamples']:,} half-samples that picked it"
    ax.set_xlabel(textwrap.fill(label + conditions(selection.options), 2 * LINE_LENGTH), **AS_TEXT)
    never = is_selected[rows] & (shares[rows] == 0)  # these have no bar to show
    ax.scatter(shares[rows[never]], ranks[never], color=_colour(0), clip_on=False, zorder=3)
    _legend(ax, keys)
    return ax


def plot_pairs(table: Any, searched: int, by: str, k: int | str, ax: Any) -> Any:
    """Draws the table of a `Pairs`: what each pair tells together, and over that what its two tell alone."""
    shown = table.slice(0, MOST_NAMED if k == "all" else min(whole_number("k", k, 1), MOST_NAMED)).to_pydict()
    ax, ranks = _axes(ax), np.arange(1, len(shown["joint"]) + 1)
    is_real = np.array(shown["p_family"]) <= FAMILY_LEVEL
    keys = {
        label: ax.barh(ranks[own], np.array(shown["joint"])[own], color=colour)
        for label, own, colour in (
            ("together", is_real, _colour(0)),
            (f"together, p_family over {FAMILY_LEVEL}", ~is_real, CHANCE_COLOUR),
        )
        if own.any()
    }
    if len(ranks):
        alone = np.add(shown["first_score"], shown["second_score"])
        keys["each alone, added up"] = ax.barh(ranks, alone, height=0.3, color=_colour(1))
    (firsts, families), (seconds, others) = _drawable(shown["first"]), _drawable(shown["second"])
    labels = [f"{first} & {second}" for first, second in zip(firsts, seconds, strict=True)]
    ax.set_yticks(
        ranks, labels, fontfamily=list(dict.fromkeys(families + others)), fontsize="small", **AS_TEXT
    )
    ax.set(
        ylim=(len(ranks) + 0.6, 0.4),
        title=f"{len(ranks):,} of {searched:,} pairs, by {by}",
        xlabel="mutual information above chance, in bits",
    )
    _legend(ax, keys)
    return ax


def _new_figure() -> Any:
    require_matplotlib()
    from matplotlib import pyplot

    return pyplot.figure(figsize=(8, 6), layout="constrained")


def _axes(ax: Any) -> Any:
    return _new_figure().subplots() if ax is None else ax


def _colour(number: int) -> Any:
    from matplotlib import color_sequences

    pairs = color_sequences["tab20"]
    strong_first = [
        colour for colour in pairs[::2] + pairs[1::2] if len(set(colour)) > 1
    ]  # grey is for chance
    return strong_first[number % len(strong_first)]


def _class_colours(selection: SelectionRecord) -> tuple[list[Any], dict[str, Any]]:
    """Each feature's colour, which for a word is that of its class, and a legend's key for each class."""
    from matplotlib.patches import Patch

    table = selection.table
    if "top_class" not in table.column_names or "direction" in selection.options or len(table) > MOST_NAMED:
        return [_colour(0)] * len(table), {}
    labels = table["top_class"].to_pylist()
    classes = sorted([label for label in dict.fromkeys(labels) if label is not None][:MOST_COLOURS])
    colour_of = {label: _colour(number) for number, label in enumerate(classes)}
    keys = {str(label): Patch(color=colour) for label, colour in colour_of.items()}
    return [colour_of.get(label, "0.3") for label in labels], keys


def _legend(ax: Any, keys: Mapping[str, Any]) -> None:
    """Beside the bars if there are many keys, which would hide them."""
    if keys:
        labels, families = _drawable(list(keys))
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(keys) > 4 else {"loc": "lower right"}
        legend = ax.legend(keys.values(), labels, prop={"family": families, "size": "small"}, **place)
        for text in legend.get_texts():
            text.set(**AS_TEXT)


def _bars(selection: SelectionRecord, ax: Any) -> Any:
    ax, (colours, keys) = _axes(ax), _class_colours(selection)
    keys |= _draw_bars(ax, selection, colours)
    if selection.family_threshold is not None:
        line = ax.axvline(selection.family_threshold, color="black", linestyle="--", linewidth=1)
        keys["p_family = 0.05"] = line
    _legend(ax, keys)
    _label_rows(ax, selection, "rank")
    return ax


def _draw_bars(ax: Any, selection: SelectionRecord, colours: list[Any]) -> dict[str, Any]:
    """A bar for each score, and what chance gives. Returns a legend's key for the latter."""
    table = selection.table
    values, ranks = table["score"].to_numpy(), np.arange(1, len(table) + 1)

    def draw(left: Any, right: Any, colour: Any) -> Any:
        if len(values) <= MOST_NAMED:
            return ax.barh(ranks, right - left, left=left, color=colour)
        # One shape, where thousands of bars would take minutes.
        shape = ax.fill_betweenx(
            ranks,
            left,
            right,
            step="mid",
            color=colour if colour == CHANCE_COLOUR else colour[0],
            linewidth=0,
        )
        shape.sticky_edges.x.append(0)
        return shape

    draw(0, values, colours)
    measure = selection.options["measure"]
    if "chance" not in table.column_names or measure not in ("mi", "corrected_mi") or not len(table):
        return {}
    chance = table["chance"].to_numpy()
    if measure == "mi":
        return {"by chance": draw(0, np.minimum(chance, values), CHANCE_COLOUR)}
    return {"chance, taken off": draw(values.clip(0), values + chance, CHANCE_COLOUR)}


def _label_rows(ax: Any, selection: SelectionRecord, numbered_as: str) -> None:
    """The features run down the side, best first, where long names have room."""
    method = f" by {selection.options['method']}" if "method" in selection.options else ""
    ax.set_title(f"{len(selection):,} of {selection.input_features:,} features{method}")
    ax.set_xlabel(
        textwrap.fill(measure_name(selection.options) + conditions(selection.options), LINE_LENGTH), **AS_TEXT
    )
    ax.set_ylim(len(selection) + 0.6, 0.4)
    ax.locator_params(axis="x", nbins=6)
    if len(selection) > MOST_NAMED:
        ax.set_ylabel(numbered_as)
        if len(selection) > MOST_EVENLY_SPACED:
            ax.set(yscale="log", ylim=(len(selection), 1))
        return
    labels, families = _drawable(selection.names)
    ax.set_yticks(range(1, len(labels) + 1), labels, fontfamily=families, fontsize="small", **AS_TEXT)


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
    if lacking:
        warn(
            f"no installed font has {min(lacking)!r}, so it is drawn as its number; install one, such as Noto"
        )
    escapes = {ord(sign): ascii(sign)[1:-1] for sign in lacking}
    return [shortened(shortened(name).translate(escapes)) for name in names], families


def plot_sides(scores: Any, other: Any, ax: Any) -> Any:
    """Draws two `Scores` of the same words, one for each side."""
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
