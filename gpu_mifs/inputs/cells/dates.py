"""Dates and times of day in their common spellings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrow import text_to_arrow, to_arrow, to_mask, to_numpy
from gpu_mifs.inputs.cells.arrays import first, matches
from gpu_mifs.inputs.cells.cell_error import CellError

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"(?:{'|'.join(_MONTHS)})"
_MONTH_END = "(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_ORDINAL = "(?:st|nd|rd|th)?"
_GAP = "(?:[-/]|[.,] ?|\\.?,? +)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_ZONE = r" ?(?:z|utc|gmt)?(?:[+-]\d\d(?::?\d\d)?)?"
_CENTURY_PIVOT = 69  # as in POSIX: 68 is 2068 and 69 is 1969

TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)?"
    r"(?:[ \x{202f}]?(?P<half>[ap])\.?m\.?)?"
)
DATE = (
    rf"{_WEEKDAY}(?:(?P<a>\d{{4}}|\d\d?){_ORDINAL}|(?P<a_month>{_MONTH}){_MONTH_END}){_GAP}"
    rf"(?:(?P<b>\d\d?){_ORDINAL}|(?P<b_month>{_MONTH}){_MONTH_END}){_GAP}"
    rf"(?P<c>\d{{4}}|\d\d?)(?:(?:t|,? +){TIME}{_ZONE})?"
)
# Versions, sizes and lists of numbers that have the shape of a date.
_NOT_A_DATE = r"\d\d?[-/.]\d\d?[-/.]\d|\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d|\d+(?:, ?| +)\d+(?:, ?| +)\d+"


def parse_times(name: str, values: pa.Array) -> pa.Array | None:
    """Values that all match TIME, or None if most are no time of day."""
    microseconds, valid = _clock(_fields(values, TIME))
    if not _are_all_valid(name, values, valid, "a time of day"):
        return None
    return to_arrow(microseconds).cast(pa.time64("us"))


def parse_dates(
    name: str, values: pa.Array, order: str | None, usual: str | None
) -> tuple[pa.Array | None, str | None]:
    """Converts values that all match DATE, or gives None if most are no date. A time loses its zone.

    The order of day and month is the one given, else the `usual` one if it fits, else the only one that does.
    It is returned too, unless it made no difference.
    """
    if matches(values, _NOT_A_DATE).any() and not (order or usual):
        return None, None
    fields = _fields(values, DATE)
    if usual and not order and not np.isnat(_days(fields, usual)).any():
        order = usual
    # Two digits of a year come first only with dashes; otherwise every 31/01/24 would be ambiguous.
    year_may_lead = matches(values, r"\d\d-\d\d-\d\d\b.*").any()
    orders = [order] if order else ["dmy", "mdy", "ymd"] if year_may_lead else ["dmy", "mdy"]
    readings = {order: _days(fields, order) for order in orders}
    best = max(readings, key=lambda order: (~np.isnat(readings[order])).sum())
    days = readings[best]
    microseconds, valid = _clock(fields)
    if not _are_all_valid(name, values, valid & ~np.isnat(days), f"a date under --date-order {best}", order):
        return None, None
    for other, other_days in readings.items():
        if not np.isnat(other_days).any() and (differs := other_days != days).any():
            both = f"which may be {days[differs][0]} or {other_days[differs][0]}"
            mend = f"pass --date-order {best} or --date-order {other}"
            raise CellError(name, first(values, differs), f"{both}; {mend}")
    proven = best if order or any(np.isnat(own).any() for own in readings.values()) else None
    if not _lengths(fields, "hour").any():
        return to_arrow(days.astype(np.int32)).cast(pa.date32()), proven
    return to_arrow(days + microseconds.astype("timedelta64[us]")), proven


def _are_all_valid(
    name: str, values: pa.Array, valid: np.ndarray, kind: str, order: str | None = None
) -> bool:
    if not valid.all() and (order or valid.mean() >= 0.5):
        odd = first(values, ~valid)
        mend = f"mend it, or pass --na-values {odd!r} or --categories {name!r}"
        raise CellError(name, odd, f"which is not {kind}; {mend}")
    return bool(valid.all())


def _fields(values: pa.Array, pattern: str) -> pa.StructArray:
    return pc.extract_regex(values, f"(?i)^(?:{pattern})$")


def _integers(digits: pa.Array) -> np.ndarray:
    """A field that is absent is 0."""
    return to_numpy(pc.utf8_lpad(digits, 1, "0").cast(pa.int64()))


def _lengths(fields: pa.StructArray, field: str) -> np.ndarray:
    return to_numpy(pc.binary_length(fields.field(field)))


def _named_months(names: pa.Array) -> np.ndarray:
    """1 to 12, and 0 where there is no name."""
    return to_numpy(pc.index_in(pc.utf8_lower(names), text_to_arrow(["", *_MONTHS]), skip_nulls=True))


def _days(fields: pa.StructArray, order: str) -> np.ndarray:
    """The dates under one order, NaT where impossible. A month's name or a long year overrules the order."""
    a_month, b_month = _named_months(fields.field("a_month")), _named_months(fields.field("b_month"))
    a, b, c = (_integers(fields.field(field)) for field in "abc")
    a, b = a + a_month, b + b_month
    has_long_a, has_long_c = _lengths(fields, "a") == 4, _lengths(fields, "c") == 4
    is_ymd = has_long_a | ((order == "ymd") & ~has_long_c & (a_month == 0))
    is_mdy = ~is_ymd & ((a_month > 0) | ((order == "mdy") & (b_month == 0)))
    year, month, day = np.where(is_ymd, a, c), np.where(is_mdy, a, b), np.select([is_ymd, is_mdy], [c, b], a)
    year += np.where(has_long_a | has_long_c, 0, np.where(year < _CENTURY_PIVOT, 2000, 1900))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months + (day - 1).astype("timedelta64[D]")
    valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    if order == "ymd":  # it does not say whether 01/02/2024 starts with the day
        valid &= is_ymd | (a_month + b_month > 0)
    return np.where(valid & (a_month * b_month == 0), days, np.datetime64("NaT", "D"))


def _clock(fields: pa.StructArray) -> tuple[np.ndarray, np.ndarray]:
    """Microseconds since midnight, and where they are a possible time."""
    hour, minute, second = (_integers(fields.field(field)) for field in ("hour", "minute", "second"))
    valid = (hour < 24) & (minute < 60) & (second < 60)
    is_pm = to_mask(pc.starts_with(pc.ascii_lower(fields.field("half")), "p"))
    hour = np.where((_lengths(fields, "half") > 0) & (hour <= 12), hour % 12 + 12 * is_pm, hour)
    fraction = _integers(pc.utf8_rpad(fields.field("fraction"), 6, "0"))
    return ((hour * 60 + minute) * 60 + second) * 10**6 + fraction, valid
