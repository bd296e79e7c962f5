"""A `bins` spec, parsed."""

import re
from typing import NamedTuple

from gpu_mifs.errors import OptionError
from gpu_mifs.limits import MAX_BINS

AUTO_BINS = 10


class Spec(NamedTuple):
    rule: str  # auto, presence, categorical, quantile or width; "distinct" for months under auto
    bins: int = 0  # 0 where the rule takes no count, or works it out


def parse_spec(text: object, option: str = "bins") -> Spec:
    pattern = r"(auto|presence|categorical|width)|(auto|quantile|width):([0-9]{1,18})"
    match = re.fullmatch(pattern, text) if isinstance(text, str) else None
    if not match:
        raise OptionError(
            f"{option}={text!r} is not a rule; use 'auto', 'auto:K', 'presence', 'categorical', "
            "'quantile:K', 'width:K' or 'width', where K is a number of bins"
        )
    if match[1]:
        return Spec(match[1], AUTO_BINS if match[1] == "auto" else 0)
    if not 1 <= int(match[3]) <= MAX_BINS:
        raise OptionError(f"{option}={text!r}: the number of bins must be from 1 to {MAX_BINS:,}")
    return Spec(match[2], int(match[3]))
