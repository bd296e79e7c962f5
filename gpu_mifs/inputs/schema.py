"""What the features are, which is how a selection finds them again in new data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpu_mifs.inputs.names import find_features
from gpu_mifs.inputs.traits import NO_TRAITS, Traits


class Origin(NamedTuple):
    """Where a feature comes from that is not itself a column of a table."""

    kind: str  # "date", "text" or "vectors"
    column: str
    key: Any  # the part of the date, the word, or the position in the vector


class Expansion(NamedTuple):
    """A column of documents or of vectors, which gives some consecutive features."""

    kind: str
    column: str
    prefix: str  # of their names
    features: int
    first: int = 0


@dataclass(frozen=True)
class Schema:
    # "matrix" (by position), "ids" (of an svmlight file), "table" (by name), or "text" or "vectors" for a
    # table of which only such columns give features.
    kind: str
    names: Sequence[str]
    dates: Mapping[str, Origin] = field(default_factory=dict)  # by feature
    expansions: Sequence[Expansion] = ()
    types: Mapping[str, Any] = field(default_factory=dict)  # Arrow's, of a table's plain columns
    traits: Traits = NO_TRAITS
    derived: Mapping[str, Origin] | None = None  # every origin by name, where features have been reordered

    def origin(self, feature: int, name: str) -> Origin | None:
        if self.derived is not None:
            return self.derived.get(name)
        for kind, column, prefix, features, first in self.expansions:
            if first <= feature < first + features:
                return Origin(kind, column, name[len(prefix) :] if kind == "text" else feature - first)
        return self.dates.get(name)


def joined_schemas(schemas: Sequence[Schema]) -> Schema:
    """Lays the features of several schemas end to end."""
    if len(schemas) == 1:
        return schemas[0]
    names, expansions, traits = list[str](), [], NO_TRAITS
    for own in schemas:
        expansions += [expansion._replace(first=expansion.first + len(names)) for expansion in own.expansions]
        names += own.names
        traits |= own.traits
    kinds = {own.kind for own in schemas}
    dates = {name: date for own in schemas for name, date in own.dates.items()}
    types = {name: kind for own in schemas for name, kind in own.types.items()}
    return Schema(kinds.pop() if len(kinds) == 1 else "table", names, dates, expansions, types, traits)


def with_date_parts(keys: Sequence[str | int], schema: Schema, option: str) -> list[int]:
    """Returns the indices of some features. A date column stands for its parts."""
    parts_of = dict[str | int, list[str | int]]()
    for name, origin in schema.dates.items():
        parts_of.setdefault(origin.column, []).append(name)
    return find_features([name for key in keys for name in parts_of.get(key, [key])], schema.names, option)
