"""Prints notes and refusals, with each option spelt as its flag."""

import re
import sys

from gpu_mifs.options import GREEDY, option_names

_NAME = "|".join(
    sorted(["k", "threshold", "features", *option_names(range(GREEDY + 1))], key=len, reverse=True)
)
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_MENTION = re.compile(
    rf"""{_QUOTED}                                                     # the user's own text, which stays
    | (?<![^\s(])(?P<set>{_NAME})=(?P<value>{_QUOTED}|\{{[^}}]*\}}|[\w.+-]*\w|)(?![\w/])
    | (?<![^\s(])(?P<compound>(?=[a-z]+_)(?:{_NAME}))(?=[\s,;:\[]|$)
    | ^(?P<subject>{_NAME})(?=:\ |\ (?:must|is|has|names|ranks|belongs|applies|does|keeps|reads|can)\ )
    | (?P<verb>\b(?:raise|lower|give|with|leave|leave\ out|both)\ )
      (?P<object>{_NAME})(?=[,;]|$|\ (?:a|out|and)\b)
    | (?<![^\s])(?P<data>X)(?=[\s,;])(?!\ and\ its)""",
    re.VERBOSE,
)
_FOR_PYTHON = {
    "with y or --target": "with --target",
    "pass y, or --labels": "pass --labels",
    "and exclude;": "and --exclude;",
    "and given;": "and --given;",
    "use score, whose": "leave out --per-class, since",
}


def in_flags(message: str) -> str:
    for python, command in _FOR_PYTHON.items():
        message = message.replace(python, command)
    return _MENTION.sub(_spelt, message)


def _spelt(found: re.Match[str]) -> str:
    if found["data"]:
        return "the data"
    if (name := found["set"] or found["compound"] or found["subject"] or found["object"]) is None:
        return found[0]
    flag, value = "-k" if name == "k" else "--" + name.replace("_", "-"), found["value"] or ""
    if value.startswith("{"):  # {'age': 'categorical'}
        value = re.sub(r"[{}']", "", value).replace(": ", "=")
    value = re.sub(r"^'([\w:.+-]+)'$", r"\1", value)
    return f"{found['verb'] or ''}{flag} {value * (value != 'True')}".rstrip()


def say(message: str, heading: str = "") -> None:
    """Prints one line on stderr."""
    if sys.stderr is not None:
        print(f"gpu-mifs: {heading}{in_flags(' '.join(message.splitlines()))}", file=sys.stderr)


def notice(message: object, *where: object, **more: object) -> None:
    """Prints a note. It takes the arguments of `warnings.showwarning`."""
    say(str(message), "note: ")
