"""The public calls. docs/reference.md lists their options."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gpu_mifs import backends
from gpu_mifs.arrays import Array
from gpu_mifs.errors import InputError, MifsError, OptionError
from gpu_mifs.inputs.names import find_features
from gpu_mifs.inputs.source import Source, is_path, load_source
from gpu_mifs.options import (
    BINNING,
    INPUT,
    MEASURE,
    ORDER,
    PACKING,
    SCORING,
    SELECTING,
    TEST,
    Options,
    listed,
    option_names,
    whole_number,
)  # fmt: skip
from gpu_mifs.packing.pack import pack_source
from gpu_mifs.packing.packed import Packed
from gpu_mifs.permutations import permutation_test
from gpu_mifs.results.scores import Scores
from gpu_mifs.results.selection import Selection
from gpu_mifs.scoring import score_each_class, score_features
from gpu_mifs.selection.criteria import CRITERIA, check_method
from gpu_mifs.selection.greedy import LocalPool, eligible_features, named_features, pick_greedily
from gpu_mifs.selection.pairwise import information_matrix, require_room

PASSES_OVER_PACKED = 20  # what `backend="auto"` assumes that a caller of `pack` will ask for
WITHOUT_TEST = tuple(group for group in SCORING if group != TEST)


def pack(X: Any, y: Any = None, **options: Any) -> Packed:
    """Discretizes and uploads once, for many calls of `score`, `select` and `pairwise`.

    It takes the options that read and bin, and holds its own copy of what it needs from `X`.
    """
    parsed = Options.parse(options, PACKING, "pack")
    if isinstance(X, Packed):
        raise InputError("X is packed already; pass it to score or select as it is")
    return _packed(load_source(X, y, parsed), parsed, PASSES_OVER_PACKED, borrow=False)


def score(X: Any, y: Any = None, **options: Any) -> Scores:
    """Scores every feature against the target, in bits.

    Args:
        X: rows by features: a dense or sparse matrix on the host or the GPU, a table, a path, or packed data.
        y: each row's class, or the name of the table's column that holds it.
        **options: `measure`, `alpha`, `side`, `bins`, `missing`, `permutations`, `backend` and others.
    """
    parsed = Options.parse(options, SCORING, "score")
    return _scores(_opened(X, y, parsed, options), parsed)


def score_for_display(X: Any, y: Any = None, **options: Any) -> Scores:
    """As `score`. A table also gets `chance`, since its features differ in what their levels alone earn them."""
    parsed = Options.parse(options, SCORING, "score")
    return _scores(_opened(X, y, parsed, options), parsed, chance_in_tables=True)


def _scores(data: Source | Packed, options: Options, *, chance_in_tables: bool = False) -> Scores:
    packed = _packed(data, options, 1 + options.permutations / 4)
    with_chance = chance_in_tables and packed.fit.schema.kind == "table" and options.alpha == 1
    found = score_features(packed, options, with_chance=with_chance, with_other_side=True)
    if options.permutations:
        found |= permutation_test(packed, options, found)
    return Scores(packed.fit, found, options.effective(SCORING) | packed.fit.options, packed.backend.name)


def score_classes(X: Any, y: Any = None, **options: Any) -> dict[Any, Scores]:
    """For each class, the scores against "this class or another", all from one count."""
    parsed = Options.parse(options, WITHOUT_TEST, "score_classes")
    packed = _packed(_opened(X, y, parsed, options), parsed, 2)
    effective = parsed.effective(SCORING) | packed.fit.options
    return {
        packed.fit.labels[code]: Scores(packed.fit, found, effective, packed.backend.name)
        for code, found in score_each_class(packed, parsed).items()
    }


def score_tables(
    tables: Mapping[str, Any] | Sequence[Any], target: str | None = None, **options: Any
) -> Scores:
    """Scores each table on its own, and ranks all their features together.

    A name that stands in several tables keeps its best score, and `.collisions` lists each such name.
    In a list, a path is known by itself and any other table as "table_1", "table_2", ...
    """
    from gpu_mifs.results.merging import best_of

    parsed = Options.parse(options, WITHOUT_TEST, "score_tables")
    if isinstance(tables, list | tuple):
        tables = {
            os.fspath(table) if is_path(table) else f"table_{n}": table for n, table in enumerate(tables, 1)
        }
    if not isinstance(tables, Mapping) or not tables:
        raise InputError(
            "give the tables as a list, or as a mapping from their names; for one table use score"
        )
    scored, unused = {}, dict(parsed.column_bins or {})
    for name, table in tables.items():
        try:
            source = load_source(table, target, parsed)
            # A name in column_bins need only stand in one of the tables.
            known = set(source.schema.names) if parsed.column_bins else set()
            own = {
                key: spec
                for key, spec in (parsed.column_bins or {}).items()
                if not isinstance(key, str) or key in known
            }
            unused = {key: spec for key, spec in unused.items() if key not in own}
            scored[str(name)] = _scores(source, parsed.changed(column_bins=own))
        except MifsError as error:
            raise type(error)(f"{name}: {error}") from error
    merged = best_of(scored)
    find_features(list(unused), merged.names, "column_bins")
    merged.options = parsed.effective(SCORING)
    return merged


def select(X: Any, y: Any = None, *, k: int = 10, **options: Any) -> Selection:
    """Picks `k` features one by one, each for what it adds to those before it.

    Args:
        X, y: as for `score`.
        k: how many to pick. There are fewer if the candidates run out; a constant feature is never one.
        **options: `method`, `alpha`, `side`, `beta`, `include`, `exclude`, and those that read and bin.
    """
    parsed, k = Options.parse(options, SELECTING, "select"), whole_number("k", k, 0)
    check_method(parsed, X.fit.options["missing"] if isinstance(X, Packed) else parsed.missing)
    data = _opened(X, y, parsed, options)
    names = _names(data)
    include, exclude = named_features(names, k, parsed)
    packed = _packed(data, parsed, 1 if parsed.method == "mim" else 1 + min(k, len(names)) / 2)
    found = score_features(packed, parsed)
    eligible = eligible_features(found, include, exclude, names)
    pool = LocalPool(packed, found, eligible, parsed)
    steps = pick_greedily(pool, found, include, min(k, np.count_nonzero(eligible)), parsed)

    indices = np.array([step.feature for step in steps], np.int64)
    columns = {"score": np.array([step.criterion for step in steps]), "relevance": found["score"][indices]}
    if CRITERIA[parsed.method].weight:
        columns["redundancy"] = np.array([step.redundancy for step in steps])
    columns["tied"] = np.array([step.tied for step in steps], np.int64)
    if parsed.method == "cmi":
        columns["gained"] = columns["score"] > 0
    effective = parsed.effective(SELECTING) | packed.fit.options | {"k": k}
    shown = [] if parsed.alpha == 1 else ["mi"]
    return Selection.of(packed.fit, found, indices, shown, columns, effective, packed.backend.name)


def pairwise(X: Any, y: Any = None, *, features: Iterable[str | int] | None = None, **options: Any) -> Array:
    """The matrix of information between `features` (names or indices; all by default).

    Entry [i, j] is the score of feature i with feature j as the target, so away from order 1 it is
    not symmetric. Give `y` only to take a table's target out, or to bin on the rows that `score` would.
    """
    parsed = Options.parse(options, (*PACKING, ORDER, MEASURE), "pairwise")
    if parsed.measure == "corrected_mi":
        raise OptionError(
            "pairwise has no measure='corrected_mi'; use 'mi', 'symmetric_uncertainty' or 'gain_ratio'"
        )
    if (X.fit.options["missing"] if isinstance(X, Packed) else parsed.missing) == "pairwise":
        raise OptionError("pairwise needs the same rows for every feature; use missing='level' or 'complete'")
    data = _opened(X, y, parsed, options, needs_target=False)
    names = _names(data)
    chosen = (
        np.arange(len(names))
        if features is None
        else np.array(find_features(listed("features", features), names, "features"), np.int64)
    )
    require_room(len(chosen))
    return information_matrix(_packed(data, parsed, 1 + len(chosen) ** 2 / len(names)), chosen, parsed)


def _opened(
    X: Any, y: Any, options: Options, given: Mapping[str, Any], needs_target: bool = True
) -> Source | Packed:
    if not isinstance(X, Packed):
        return load_source(X, y, options, needs_target=needs_target)
    fixed = [
        name
        for name in option_names((INPUT, BINNING))
        if name in given and given[name] != X.fit.options.get(name)
    ]
    if fixed or y is not None:
        raise OptionError(
            f"{fixed[0] if fixed else 'y'} was fixed when the data was packed; give it to pack instead"
        )
    return X


def _names(data: Source | Packed) -> Sequence[str]:
    return (data.fit if isinstance(data, Packed) else data).schema.names


def _packed(data: Source | Packed, options: Options, passes: float, *, borrow: bool = True) -> Packed:
    if isinstance(data, Source):
        backend = backends.choose(options.backend, options.threads, data.values, passes, data.on_gpu)
        return pack_source(backend, data, options, borrow=borrow)
    if options.backend == "auto" and (options.threads is None or data.backend.name == "cuda"):
        return data
    backend = backends.choose(
        data.backend.name if options.backend == "auto" else options.backend, options.threads, 0, 0, False
    )
    if backend.xp is not data.backend.xp:
        raise OptionError(
            f"the data was packed on {data.backend.name}; pack it with backend={backend.name!r} instead"
        )
    return data if backend is data.backend else data.on(backend)
