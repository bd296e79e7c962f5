"""A result as a short table for people."""

import html
import math
import unicodedata
from typing import Any

import pyarrow as pa

SHOWN_ROWS = 10
LONGEST_CELL = 40
_DETAILS = ("cuts", "entropy")


def as_text(title: str, table: pa.Table, rows: int = SHOWN_ROWS, all_rows: int = 0) -> str:
    """Shows the first `rows` of a table, which may itself be the start of `all_rows`."""
    names, cells = _cells(table, rows)
    columns = []
    for name, values in zip(names, cells, strict=True):
        width, is_text = max(map(_width, [name, *values])), pa.types.is_string(table[name].type)
        padded = [(text, " " * (width - _width(text))) for text in (name, *values)]
        columns.append([text + padding if is_text else padding + text for text, padding in padded])
    lines = ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]
    return "\n".join([title, *lines, *_more(max(len(table), all_rows), min(rows, len(table)))])


def as_html(title: str, table: pa.Table) -> str:
    def row(tag: str, texts: Any) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"

    names, cells = _cells(table, SHOWN_ROWS)
    body = "".join(row("td", texts) for texts in zip(*cells, strict=True))
    more = "".join(f"<p>{line}</p>" for line in _more(len(table), SHOWN_ROWS))
    head = row("th", names)
    return f"<p>{html.escape(title)}</p><table><thead>{head}</thead><tbody>{body}</tbody></table>{more}"


def measure_name(options: dict[str, Any]) -> str:
    if options["alpha"] != 1:
        return f"Arimoto information of order {options['alpha']:g} on the {options['side']} side, in bits"
    return {
        "mi": "mutual information, in bits",
        "corrected_mi": "mutual information above chance, in bits",
        "symmetric_uncertainty": "symmetric uncertainty",
        "gain_ratio": "gain ratio",
    }[options.get("measure", "mi")]


def conditions(options: dict[str, Any]) -> str:
    """Says, to follow the name of the measure, whether the rows are weighted and what is controlled for."""
    names = [shortened(own) if isinstance(own, str) else f"feature {own}" for own in options.get("given", ())]
    given = f", given {', '.join(names)} ({options.get('strata', 0):,} strata)" if names else ""
    weights = {"whole": ", with weights as repeated rows", "relative": ", with relative weights"}
    return weights.get(options.get("weights", ""), "") + given


def stability_in_words(stability: float) -> str:
    return (
        "no stability index, as all or none are picked"
        if math.isnan(stability)
        else f"stability {stability:z.2f}"
    )


def shortened(text: str) -> str:
    """On one line, with nothing in it that a terminal would act on."""
    text = "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text)
    half = LONGEST_CELL // 2
    return text if len(text) <= LONGEST_CELL else f"{text[: half - 1]}...{text[2 - half :]}"


def _more(rows: int, shown: int) -> list[str]:
    return [f"... and {rows - shown:,} more"] if rows > shown else []


def _cells(table: pa.Table, rows: int) -> tuple[list[str], list[list[str]]]:
    names = [name for name in table.column_names if name not in _DETAILS]
    return names, [list(map(_cell, table[name][:rows].to_pylist())) for name in names]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2e}" if 0 < abs(value) < 1e-3 else "nan" if math.isnan(value) else f"{value:.4f}"
    return "" if value is None else shortened(str(value))


def _width(text: str) -> int:
    return sum(
        1 + (unicodedata.east_asian_width(sign) in "WF") - bool(unicodedata.combining(sign)) for sign in text
    )
