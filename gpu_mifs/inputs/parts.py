"""Decides which columns of a table give features, and how."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gpu_mifs.errors import InputError, OptionError, listing
from gpu_mifs.inputs.names import KeyNames, require_columns
from gpu_mifs.inputs.schema import Expansion, Schema
from gpu_mifs.inputs.traits import Traits, not_features
from gpu_mifs.options import Options


class Part(NamedTuple):
    """Some columns that are each a feature, or one whose documents or vectors give many."""

    kind: str  # "table", "text" or "vectors"
    columns: list[str]
    is_alone: bool = True

    def is_only_given(self, options: Options) -> bool:
        """Whether these columns are there just to be controlled for, and so can be in no selection."""
        return self.kind == "table" and bool(self.columns) and {*self.columns} <= {*options.given}

    def schema(self, keys: Any, traits: Traits) -> Schema:
        """Names the features of documents or vectors. `keys` are an Arrow array of words, or of positions."""
        [column] = self.columns
        if self.kind == "vectors" and (names := traits.vectors.get(column)) is not None:
            return Schema("table", names, traits=traits)
        prefix = f"{column}[" if self.kind == "vectors" else "" if self.is_alone else f"{column}:"
        names = KeyNames(keys, prefix, "]" * (self.kind == "vectors"))
        return Schema(
            self.kind, names, expansions=(Expansion(self.kind, column, prefix, len(keys)),), traits=traits
        )


def parts_of(columns: Sequence[str], traits: Traits, y: Any, options: Options) -> tuple[list[Part], Traits]:
    """Returns the parts of a table, plain columns last, and its traits with notes on what is left out."""
    target, texts, everything = [y] if isinstance(y, str) else [], options.texts, [*columns, *traits.unread]
    beside = [] if options.columns in (None, "rest") else list(options.columns or ())
    for names, role in (
        (target, "target"),
        (options.weight_columns, "weight"),
        (options.drop, "dropped"),
        (texts, "text"),
        (options.given_columns, "given"),
        ([*beside, *options.csv.categories], ""),
    ):
        require_columns(everything, names, role)
    if clash := [name for name in (*texts, *beside) if name in (*target, *options.drop)]:
        raise OptionError(
            f"{clash[0]!r} is both {'the text' if clash[0] in texts else 'a feature'} and "
            f"{'the target' if clash[0] in target else 'dropped'}; name it just once"
        )
    if clash := [name for name in options.given if name in (*target, *options.weight_columns)]:
        raise OptionError(
            f"{clash[0]!r} is the target or holds the weights, so it cannot be given; leave it out"
        )
    if clash := [name for name in options.weight_columns if name in (*target, *texts, *beside)]:
        raise OptionError(
            f"{clash[0]!r} holds the weights, so it can be no target or feature; name it just once"
        )
    named = {*target, *options.weight_columns, *options.drop, *texts}
    others = [name for name in everything if name not in named]
    skipped = {} if options.as_given or options.names is not None else not_features(others, traits)
    plain, notes = [name for name in others if name not in skipped], []
    if texts and options.columns != "rest":
        if options.columns is None and (unused := [own for own in plain if own not in options.given_columns]):
            notes.append(
                f"only words are scored, and not {listing(unused)}; pass columns='rest' for those too"
            )
        plain = [name for name in dict.fromkeys([*beside, *options.given_columns]) if name not in named]
        skipped = {}
    notes += [f"column {name!r} is {role}, so it is no feature" for name, role in skipped.items()]
    parts = [Part("text", [name]) for name in texts]
    parts += [Part("vectors", [name]) for name in plain if name in traits.vectors]
    if (plain := [name for name in plain if name not in traits.vectors]) or not parts:
        parts.append(Part("table", plain))
    if len(parts) > 1 and options.names is not None:
        raise OptionError(
            "names is for the features of one matrix or table, and here are several; leave it out"
        )
    is_alone = sum(not part.is_only_given(options) for part in parts) == 1
    return [part._replace(is_alone=is_alone) for part in parts], traits | Traits(notes=notes)


def require_no_columns(y: Any, options: Options) -> None:
    """Refuses, for a matrix, the options that name a table's columns."""
    for names, role in (
        (options.texts, "text"),
        ([y] * isinstance(y, str), "target"),
        (options.weight_columns, "weight"),
        (options.drop, "dropped"),
    ):
        if names:
            raise InputError(
                f"{names[0]!r} names the {role} column, but X is a matrix; pass a table, or the values"
            )
