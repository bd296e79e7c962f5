"""Progress on long work: a bar for a terminal, and lines in the log "gpu_mifs"."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator

QUIET_SECONDS = 1.0
LOG_EVERY_SECONDS = 10.0
log = logging.getLogger("gpu_mifs")


def track[Item](items: Iterable[Item], total: int, label: str, shown: bool | None) -> Iterable[Item]:
    """Yields `items`, and reports progress under `label`.

    `shown` turns the bar on or off. If it is None there is a bar only on a terminal, so that logs stay clean.
    """
    if log.isEnabledFor(logging.INFO):
        items, shown = _logged(items, total, label), bool(shown)
    if not (sys.stderr is not None and sys.stderr.isatty() if shown is None else shown):
        return items
    from tqdm import tqdm

    return tqdm(items, label, total, leave=False, delay=0 if shown else QUIET_SECONDS)


def _logged[Item](items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    """Yields `items`, with a line in the log every few seconds and at the end."""
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if done == total or time.monotonic() - last >= LOG_EVERY_SECONDS:
            log.info("%s: %s of %s", label, f"{done:,}", f"{total:,}")
            last = time.monotonic()
