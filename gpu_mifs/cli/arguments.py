"""The command's flags. Most are made from the fields of `Options`."""

import argparse
import os
import re
from collections.abc import Iterable
from dataclasses import fields
from typing import Any, NoReturn

from gpu_mifs import __version__, backends
from gpu_mifs.errors import OptionError, suggestion
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.options import CLASSES, PACKING, PAIRS, SCORING, SELECTING, Options, option_names

DATA_HELP = "a file, a folder or a quoted glob of shards"
OUTPUT_HELP = "write .csv, .tsv, .parquet or .json instead of printing; may be repeated"
_PYTHON_ONLY = ("client",)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **keywords)

    def parse_known_args(self, *arguments: Any, **keywords: Any) -> Any:
        """Each command refuses what it does not know itself, so that it can suggest one of its own flags."""
        parsed, unknown = super().parse_known_args(*arguments, **keywords)
        if unknown and unknown[0].startswith("--"):
            flags = re.findall(r"--[a-z-]+", self.format_usage())
            is_known = (
                unknown[0][2:].replace("-", "_") in option_names(SELECTING) and "select" not in self.prog
            )
            mend = "it is for gpu-mifs select" if is_known else suggestion(unknown[0], flags)
            raise OptionError(f"{self.prog} has no flag {unknown[0]}; {mend}")
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}; see {self.prog} --help")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="gpu-mifs", description="Find the features that carry information about a class.")
    top.add_argument("--version", action="version", version=f"gpu-mifs {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    score = commands.add_parser("score", help="rank every feature by what it tells about the target")
    _add_shared(score)
    score.add_argument("-k", type=_count, help="keep the best K, or 'all' that have a score")
    score.add_argument("--threshold", type=float, help="keep scores of at least this")
    score.add_argument(
        "--fdr", type=float, help="keep what a permutation test supports at this false discovery rate"
    )
    score.add_argument("--per-class", action="store_true", help="rank for each class against the rest")
    score.add_argument(
        "--separate", action="store_true", help="score each file on its own; a name keeps its best score"
    )
    _add_options(score, option_names((*SCORING, CLASSES)))

    select = commands.add_parser("select", help="pick features one by one, avoiding redundant ones")
    _add_shared(select)
    select.add_argument(
        "-k", type=_count, help="how many to pick (default: 10); 'auto' for those beyond chance, or 'all'"
    )
    _add_options(select, option_names(SELECTING))

    pairs = commands.add_parser(
        "pairs", help="search every pair of features for those that tell most together"
    )
    _add_shared(pairs)
    pairs.add_argument("-k", type=int, help="how many to keep (default: 100)")
    pairs.add_argument("--features", action="append", metavar="NAME", help="search only among those so named")
    _add_options(pairs, option_names((*PACKING, PAIRS)))

    apply = commands.add_parser("apply", help="keep a saved selection's features of new data")
    apply.add_argument("selection", help="the .json file that score or select wrote")
    apply.add_argument("data", help=DATA_HELP)
    apply.add_argument(
        "--keep", action="append", metavar="COLUMN", help="also write this column, such as an ID"
    )
    apply.add_argument("--codes", action="store_true", help="write fitted bins in place of values")
    apply.add_argument(
        "-o",
        "--output",
        dest="outputs",
        metavar="FILE",
        action="append",
        help=f"{OUTPUT_HELP}; a matrix also as .npz",
    )
    _add_options(
        apply, ["text", "transpose", "memory_limit", *(option.name for option in fields(CsvOptions))]
    )

    commands.add_parser("info", help="show versions, and which back ends work here")
    check = commands.add_parser("check", help="run jobs with known answers on each back end that works")
    check.add_argument("--backend", choices=backends.NAMES, help="check just this one, which must work")
    commands.add_parser("compile", help="compile the usual kernels now, so that later jobs start fast")
    commands.add_parser("demo", help="rank the words of Python's own standard library")
    return top


def _add_shared(command: argparse.ArgumentParser) -> None:
    command.add_argument("data", nargs="+", help=DATA_HELP)
    command.add_argument("--target", metavar="COLUMN", help="the column of classes")
    command.add_argument("-o", "--output", dest="outputs", metavar="FILE", action="append", help=OUTPUT_HELP)
    command.add_argument("--plot", metavar="FILE", help="draw the result as .png, .svg or .pdf")
    cluster = command.add_mutually_exclusive_group()
    cluster.add_argument("--scheduler", metavar="ADDRESS-OR-FILE", help="work on this Dask cluster")
    cluster.add_argument(
        "--workers", type=int, metavar="N", help="work on N processes of this machine, a GPU each"
    )
    command.add_argument("-v", "--verbose", action="store_true", help="log progress with timestamps")


def _add_options(command: argparse.ArgumentParser, names: Iterable[str]) -> None:
    declared = {option.name: option for option in (*fields(Options), *fields(CsvOptions))}
    for name in names:
        if name in _PYTHON_ONLY:
            continue
        option, flag = declared[name], "--" + name.replace("_", "-")
        help_ = option.metadata["help"]
        if "choices" in option.metadata:
            help_ += ": " + ", ".join(option.metadata["choices"])
        if option.default:
            shown = ",".join(option.default) if isinstance(option.default, tuple) else option.default
            help_ += f" (default: {shown})"
        command.add_argument(flag, help=help_, **_reading_of(name, option.type, option.default))


def _reading_of(name: str, kind: Any, default: Any) -> dict[str, Any]:
    if kind in (bool, bool | None):
        return {"action": argparse.BooleanOptionalAction}
    if name in _READERS:
        return dict(zip(("type", "metavar"), _READERS[name], strict=True))
    if name in ("text", "columns"):
        return {"action": "append", "metavar": "COLUMN"}
    if name == "column_bins":
        return {"type": _assignment, "action": "append", "metavar": "NAME=SPEC"}
    if isinstance(default, tuple):
        return {"action": "append"}
    return {"type": int if kind in (int, int | None) else float if kind is float else str}


def _count(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _words(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _file_or_words(text: str) -> str | list[str]:
    is_file = os.path.exists(os.path.expanduser(text)) or (
        "," not in text and re.search(r"/|\.(txt|tsv|csv|gz)$", text)
    )
    return text if is_file else _words(text)


def two_numbers(text: str) -> list[int]:
    return list(map(int, re.split("[-,]", text)))


def count_or_share(text: str) -> int | float:
    return int(text) if text.isdecimal() else float(text)


def _assignment(text: str) -> tuple[str, str]:
    name, sign, spec = text.rpartition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=SPEC, as in age=quantile:5")
    return name, spec


# The names of these functions show in argparse's refusals.
_READERS = {
    "date_parts": (_words, "A,B"),
    "names": (_file_or_words, "FILE"),
    "char_ngrams": (two_numbers, "LOW,HIGH"),
    "min_df": (count_or_share, "N"),
    "max_df": (count_or_share, "N"),
}
