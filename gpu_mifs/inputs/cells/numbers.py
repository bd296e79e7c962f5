"""Numbers as people write them: either decimal mark, digit groups, currency signs and percentages."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrow import to_arrow, to_mask, to_numpy
from gpu_mifs.inputs.cells.arrays import cast_all, first, matches
from gpu_mifs.inputs.cells.cell_error import CellError

PADDED = r"\s*(?:0\d+|0x[0-9a-f]+)\s*"

EXACT_FLOAT_LIMIT = 2**53
HEAD_ROWS = 64  # enough to see a fraction in most float columns, which spares a pass over them

_CURRENCIES = "$€£¥₹"
WITH_UNIT = f".*[%{_CURRENCIES}].*"
_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " \u00a0\u202f\u2009"
_GROUP_SIGNS = _SPACES + "'\u2019"


def _digits(mark: str) -> str:
    group = f"[{_OTHER_MARK[mark]}{_GROUP_SIGNS}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    return rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|inf|infinity"


def _number(mark: str) -> str:
    sign, space = "[-+\u2212]", f"[{_SPACES}]*"
    before = f"(?:{sign}?(?:[{_CURRENCIES}]{space})?|[{_CURRENCIES}]{space}{sign})"
    amount = f"{before}(?:{_digits(mark)})(?:{space}[%{_CURRENCIES}])?"
    return rf"{amount}|(?:[{_CURRENCIES}]{space})?\({amount}\)|(?:{_digits(mark)})-"


_NUMBER_WITH = {mark: _number(mark) for mark in _OTHER_MARK}
NUMBER = "|".join(_NUMBER_WITH.values())


def marks_in_use(cells: Iterable[bytes]) -> set[str]:
    """The decimal marks that these cells prove: 1,5 proves the comma, and 1,500 proves nothing."""
    proof = re.compile(
        rb"^[^\w\n.,]*(?![1-9]\d{0,2}[.,]\d{3}[^\w\n.,]*$)"
        rb"(?:(?:\d*|\d{1,3}(?:,\d{3})+)(\.)|(?:\d+|\d{1,3}(?:\.\d{3})+)(,))\d+(?:[eE][+-]?\d+)?[^\w\n.,]*$",
        re.MULTILINE,
    )
    return {(point or comma).decode() for point, comma in set(proof.findall(b"\n".join(set(cells))))}


def plain_numbers(cells: pa.ChunkedArray, mark: str | None) -> pa.ChunkedArray | None:
    """Converts cells to numbers if Arrow's fast parser reads them rightly. Otherwise returns None."""
    if (integers := cast_all(cells, pa.int64())) is not None:
        may_be_padded = cells.filter(pc.starts_with(cells, "0"))
        return None if (pc.max(pc.binary_length(may_be_padded)).as_py() or 0) > 1 else integers
    if mark is None or (mark == "," and pc.any(pc.match_substring(cells, ".")).as_py()):
        return None
    floats = cast_all(pc.replace_substring(cells, ",", ".") if mark == "," else cells, pa.float64())
    if floats is None or pc.any(pc.less(head := pc.floor(floats[:HEAD_ROWS]), floats[: len(head)])).as_py():
        return floats
    if pc.any(pc.starts_with(cells, "+")).as_py():  # they may be codes
        return None
    # Integers that are too long for a float must not be rounded.
    return None if EXACT_FLOAT_LIMIT <= (pc.max(pc.abs(floats)).as_py() or 0) < math.inf else floats


def are_codes(values: pa.Array) -> bool:
    """Whether these are labels such as 007 or +4420123, which a number would not give back."""
    are_dialled = matches(values, r"\+\d+").all() or (
        matches(values, r"\+[\d ]{7,}").any() and not matches(values, "-.+").any()
    )
    if not (are_dialled or matches(values, PADDED).any()):
        return False
    return not matches(values, r"[-+]?\d*([.,]|e-)\d+").any()


def floats_lose_something(cells: pa.ChunkedArray, floats: pa.ChunkedArray) -> bool:
    """Whether they merge cells such as 1.1 and 1.10, round long ones, or have taken 12E3 for a number."""
    if matches(cells, r"\d+e\d+|\D*[0.,]*[1-9](?:[.,]?\d){17,}").any():
        return True
    return pc.count_distinct(floats).as_py() < pc.count_distinct(cells.filter(floats.is_valid())).as_py()


def parse_numbers(name: str, values: pa.Array, mark: str) -> pa.Array | None:
    """Converts values that all match NUMBER. Returns None for integers that only text holds exactly."""
    currencies = [sign for sign in _CURRENCIES if pc.any(pc.match_substring(values, sign)).as_py()]
    if len(currencies) > 1:
        odd = first(values, to_mask(pc.match_substring(values, currencies[1])))
        raise CellError(
            name, odd, f"among amounts in {currencies[0]}; mend it, or pass --categories {name!r}"
        )
    plain = pc.replace_substring_regex(values, f"[{_OTHER_MARK[mark]}{_GROUP_SIGNS}{_CURRENCIES}%)]", "")
    plain = pc.replace_substring_regex(plain, "^[(\u2212-]+\\+?", "-")
    plain = pc.replace_substring_regex(plain, "^(.+)-$", r"-\1")
    plain = pc.replace_substring(pc.utf8_ltrim(plain, "+"), mark, ".")
    is_percent = to_mask(pc.match_substring(values, "%"))
    if is_percent.any() or not matches(plain, r"-?\d+").all():
        return to_arrow(to_numpy(plain.cast(pa.float64())) / np.where(is_percent, 100, 1))
    for integer in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            return plain.cast(integer)
    return None


def decimal_mark(name: str, values: pa.Array, given: str | None, usual: str | None) -> str | None:
    """Returns the mark `given` by the user, else the one that the values prove, else the file's `usual`.

    It is None if no value has a mark.
    """
    has_mark = matches(values, ".*[.,].*")
    if not has_mark.any():
        return None
    misfits = {mark: ~matches(values, pattern) for mark, pattern in _NUMBER_WITH.items()}
    possible = [mark for mark in given or misfits if not misfits[mark].any()]
    if not possible:
        odd, *others = (first(values, misfits[mark]) for mark in given or misfits)
        clash = f"--decimal {given!r}" if given else repr(others[0])
        raise CellError(name, odd, f"whose marks clash with {clash}; mend it, or pass --categories {name!r}")
    if len(possible) == 1:
        return possible[0]
    if usual:
        return usual
    problem = "where the mark may set off decimals or thousands; pass --decimal '.' or --decimal ','"
    raise CellError(name, first(values, has_mark), problem)
