"""Real text that needs no download: the source of Python's own standard library."""

import os
import sysconfig
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from gpu_mifs.errors import InputError

_LINES_IN_DOCUMENT = 20
_FEWEST_DOCUMENTS = 50
_NOT_LIBRARY_CODE = {"site-packages", "dist-packages", "test", "tests", "idle_test", "__pycache__"}


def standard_library_documents() -> pa.Table:
    """Pieces of source as `text`, each with the top-level `package` or module that it comes from."""
    root = Path(sysconfig.get_path("stdlib"))
    texts: list[str] = []
    packages: list[str] = []
    for path in _source_files(root):
        lines = path.read_text(encoding="utf-8", errors="replace").splitlines(keepends=True)
        pieces = [
            "".join(lines[at : at + _LINES_IN_DOCUMENT]) for at in range(0, len(lines), _LINES_IN_DOCUMENT)
        ]
        texts += pieces
        packages += [path.relative_to(root).parts[0].removesuffix(".py")] * len(pieces)
    if not texts:
        raise InputError(f"this Python has no library source in {root}; run the demo with one that has")
    # In a package of a few documents any common word is in all of them, which would say nothing.
    sizes = Counter(packages)
    kept = [row for row, package in enumerate(packages) if sizes[package] >= _FEWEST_DOCUMENTS]
    return pa.table({"text": texts, "package": packages}).take(kept)


def _source_files(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(set(subfolders) - _NOT_LIBRARY_CODE)
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".py"))
