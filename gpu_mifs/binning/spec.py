"""A `bins` spec, parsed."""

import math
import re
from typing import NamedTuple

from gpu_mifs._helpers.limits import MAX_BINS
from gpu_mifs.errors import OptionError

FEWEST_BINS, MOST_BINS = 3, 10
ROWS_PER_CELL = 10
FEW_VALUES = 5  # that `auto` always keeps apart
MOST_WHOLE_VALUES = 31  # such as the days of a month
CUT_BETWEEN_VALUES = ("width", "mdl")  # the other rules cut on values


class Spec(NamedTuple):
    rule: str  # auto, presence, categorical, quantile, width or mdl; "distinct" for months under auto
    bins: int = 0  # 0 where the rule takes no count, or works it out
    # Under auto, a feature keeps each value if it has at most so many, or at most so many whole numbers.
    values: int = 0
    whole_values: int = 0

    def for_features(self, rows: float, classes: float) -> "Spec":
        """With plain `auto` worked out. `classes` is 2 to the power of the target's entropy."""
        if self != AUTO:
            return self
        # Rounded, so that the last digit of an entropy decides nothing.
        filled_levels = round(rows / (ROWS_PER_CELL * classes), 9)
        bins = min(max(round(math.sqrt(filled_levels)), FEWEST_BINS), MOST_BINS)
        return Spec("auto", bins, max(bins, FEW_VALUES), min(int(filled_levels), MOST_WHOLE_VALUES))

    def for_target(self, rows: float) -> "Spec":
        return self.for_features(rows, 1)._replace(whole_values=0)


AUTO, MDL = Spec("auto"), Spec("mdl")


def parse_spec(text: object, option: str = "bins") -> Spec:
    pattern = r"(auto|presence|categorical|width|mdl)|(auto|quantile|width):([0-9]{1,18})"
    match = re.fullmatch(pattern, text) if isinstance(text, str) else None
    if not match:
        raise OptionError(
            f"{option}={text!r} is not a rule; use 'auto', 'auto:K', 'presence', 'categorical', "
            "'quantile:K', 'width:K', 'width' or 'mdl', where K is a number of bins"
        )
    if match[1]:
        return Spec(match[1])
    if not 1 <= int(match[3]) <= MAX_BINS:
        raise OptionError(f"{option}={text!r}: the number of bins must be from 1 to {MAX_BINS:,}")
    return Spec(match[2], int(match[3]), int(match[3]) if match[2] == "auto" else 0)
