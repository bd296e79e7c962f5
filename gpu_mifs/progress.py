"""A progress bar for long work."""

import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")

QUIET_SECONDS = 1.0


def track(items: Iterable[Item], total: int, label: str, shown: bool | None) -> Iterable[Item]:
    """With `shown` None there is a bar only on a terminal, so that logs stay clean."""
    if not (sys.stderr is not None and sys.stderr.isatty() if shown is None else shown):
        return items
    from tqdm import tqdm

    return tqdm(items, label, total, leave=False, delay=0 if shown else QUIET_SECONDS)
