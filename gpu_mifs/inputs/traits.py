"""What was worked out about a table while it was read. A selection saves it, to read new data alike."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class ColumnForm(NamedTuple):
    """How one column was read. None stands for what its cells left open, or did not need."""

    type: str | None = None  # Arrow's name for it
    decimal: str | None = None
    date_order: str | None = None


TOKENS = ColumnForm("tokens")  # of a column of lists


@dataclass(frozen=True)
class Traits:
    encoding: str | None = None  # unless it is UTF-8
    decimal_marks: frozenset[str] = frozenset()  # that the first rows, or the delimiter, speak for
    decimal: str | None = None  # the mark of the cells that do not show theirs
    forms: Mapping[str, ColumnForm] = field(default_factory=dict)
    is_typed: bool = False  # whether its columns of text are known to hold no numbers or dates
    not_features: Mapping[str, str] = field(default_factory=dict)  # column: what it is instead
    unread: Sequence[str] = ()  # columns that the reader was told to skip
    # The columns that hold a vector in each row, with the names of their entries if they have any.
    vectors: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of columns of class numbers
    notes: Sequence[str] = ()  # what was decided for the user

    def __or__(self, other: "Traits") -> "Traits":
        """Returns the traits of two parts of one input together."""
        if other is self:
            return self
        return Traits(
            self.encoding or other.encoding,
            self.decimal_marks | other.decimal_marks,
            self.decimal or other.decimal,
            {**other.forms, **self.forms},
            self.is_typed or other.is_typed,
            {**other.not_features, **self.not_features},
            tuple(dict.fromkeys([*self.unread, *other.unread])),
            {**other.vectors, **self.vectors},
            {**other.class_names, **self.class_names},
            tuple(dict.fromkeys([*self.notes, *other.notes])),
        )


NO_TRAITS = Traits()
UNNAMED_INDEX = "an unnamed index"
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)*|__null_dask_index__|__index_level_\d+__")


def not_features(columns: Iterable[str], traits: Traits) -> dict[str, str]:
    """Returns the columns that are no features unless the user says so, each with what it is."""
    return {
        name: traits.not_features.get(name, UNNAMED_INDEX)
        for name in columns
        if name in traits.not_features or _INDEX_NAME.fullmatch(name)
    }
