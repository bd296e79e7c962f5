"""Feature names, and finding features by name or index."""

from collections import Counter
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

from gpu_mifs.errors import InputError, OptionError, suggestion


class IndexNames(Sequence[str]):
    """The names "0", "1", ..., made only when they are read."""

    def __init__(self, count: int) -> None:
        self._indices = range(count)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        found = self._indices[index]
        return list(map(str, found)) if isinstance(found, range) else str(found)

    def __iter__(self) -> Iterator[str]:
        return map(str, self._indices)


class KeyNames(Sequence[str]):
    """The ids or the words in an Arrow array, as names that are made only when they are read."""

    def __init__(self, keys: Any, prefix: str = "", suffix: str = "") -> None:
        self.keys, self._prefix, self._suffix = keys, prefix, suffix

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: Any) -> Any:
        return (
            KeyNames(self.keys[index], self._prefix, self._suffix)
            if isinstance(index, slice)
            else f"{self._prefix}{self.keys[index].as_py()}{self._suffix}"
        )

    def __iter__(self) -> Iterator[str]:
        return (f"{self._prefix}{key}{self._suffix}" for key in self.keys.to_pylist())


def require_unique(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name, count in Counter(names).items() if count > 1)
        raise InputError(f"more than one column is named {repeated!r}; rename or drop the others")


def require_columns(columns: Sequence[str], wanted: Sequence[Any], role: str = "") -> None:
    for name in wanted:
        if name not in columns:
            what = f"{role} column".lstrip()
            raise InputError(f"there is no {what} {name!r}; {suggestion(str(name), columns)}")


def find_features(keys: Sequence[Any], names: Sequence[str], option: str) -> list[int]:
    """The index of each name or index in `keys`."""
    by_name = (
        {name: index for index, name in enumerate(names)} if any(isinstance(key, str) for key in keys) else {}
    )
    found = []
    for key in keys:
        if isinstance(key, str):
            if key not in by_name:
                raise OptionError(f"{option}: no feature is named {key!r}; {suggestion(key, names)}")
            found.append(by_name[key])
        elif isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < len(names):
            found.append(int(key))
        else:
            raise OptionError(f"{option}: {key!r} is neither a name nor an index from 0 to {len(names) - 1}")
    return found
