"""What the package raises when it refuses something, and how it warns."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Sequence


class MifsError(ValueError):
    """A refusal. The message is one line that names the cause and the mend."""


class InputError(MifsError):
    """The data, or a file, cannot be used."""


class OptionError(MifsError):
    """An option has a wrong value, or does not go with another."""


class BackendError(MifsError):
    """The back end that was asked for does not work here."""


class MifsWarning(UserWarning):
    """Something was decided for the user, or the result is probably not what was meant."""


def warn(message: str) -> None:
    """Warns at the line of the caller's own code."""
    frame, depth = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("gpu_mifs"):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, MifsWarning, stacklevel=depth)


def counted(number: int, noun: str) -> str:
    """Such as "1 class" or "1,200 features"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def listing(names: Sequence[str], most: int = 6) -> str:
    """Such as "'a', 'b' and 3 more"."""
    return ", ".join(map(repr, names[:most])) + (
        f" and {len(names) - most:,} more" if len(names) > most else ""
    )


def one_line(error: BaseException) -> str:
    """Another library's message, to quote within one of ours."""
    return " ".join(str(error).split())


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or the first few."""
    names = list(known)
    folded = {name.casefold(): name for name in reversed(names)}
    if nearest := difflib.get_close_matches(wrong.casefold(), folded, n=1):
        return f"did you mean {folded[nearest[0]]!r}?"
    return "choose from " + ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
