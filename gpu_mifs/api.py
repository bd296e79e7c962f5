"""The public calls. docs/reference.md lists their options."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.engine import Engine, Job, Whole
from gpu_mifs.errors import InputError, MifsError, OptionError, counted, warn
from gpu_mifs.inputs.names import find_features
from gpu_mifs.inputs.source import is_path, load_source
from gpu_mifs.options import (
    BINNING,
    CLASSES,
    INPUT,
    MEASURE,
    ORDER,
    PACKING,
    SCORING,
    SELECTING,
    TEST,
    Options,
    feature_count,
    listed,
    option_names,
)
from gpu_mifs.packing.packed import Packed
from gpu_mifs.placement import Answer, answer, rebound
from gpu_mifs.results.scores import Scores
from gpu_mifs.results.selection import Selection
from gpu_mifs.selection.criteria import CRITERIA, check_method
from gpu_mifs.selection.greedy import eligible_features, named_features, pick_greedily
from gpu_mifs.selection.pairwise import information_matrix, require_room
from gpu_mifs.stats.scoring import Findings

PASSES_OVER_PACKED = 20  # what `backend="auto"` assumes that a caller of `pack` will ask for
LIKELY_PICKS = {"auto": 50, "all": 1000}  # what planning assumes
WITHOUT_TEST = tuple(group for group in SCORING if group != TEST)


def pack(X: Any, y: Any = None, **options: Any) -> Any:
    """Discretizes and uploads once, for many calls of `score`, `select` and `pairwise`.

    It takes the options that read and bin, and holds its own copy of what it needs from `X`.
    """
    parsed = Options.parse(options, PACKING, "pack")
    if _is_packed(X):
        raise InputError("X is packed already; pass it to score or select as it is")
    job = Job(PASSES_OVER_PACKED, outlives_call=True)
    return answer(X, y, parsed, job, lambda data: data.packed if isinstance(data, Whole) else data)


def score(X: Any, y: Any = None, **options: Any) -> Scores:
    """Scores every feature against the target, in bits.

    Args:
        X: rows by features: a dense or sparse matrix on the host or the GPU, a table, a path, or packed data.
        y: each row's class, or the name of the table's column that holds it.
        **options: `measure`, `alpha`, `side`, `bins`, `missing`, `permutations`, `backend` and others.
    """
    return _scores(X, y, Options.parse(options, SCORING, "score"), options)


def score_for_display(X: Any, y: Any = None, **options: Any) -> Scores:
    """As `score`. A table also gets `chance`, which shows what each feature's levels alone earn it."""
    return _scores(X, y, Options.parse(options, SCORING, "score"), options, chance_in_tables=True)


def _scores(
    X: Any, y: Any, options: Options, given: Mapping[str, Any], chance_in_tables: bool = False
) -> Scores:
    def question(data: Engine) -> Scores:
        found = data.score(options, chance_in_tables)
        if options.permutations:
            found |= data.test(found, options)
        return Scores(data.fit, found, options.effective(SCORING) | data.fit.options, data.backend_name)

    return _ask(X, y, options, given, Job(1 + options.permutations / 4), question)


def score_classes(X: Any, y: Any = None, **options: Any) -> dict[Any, Scores]:
    """For each class, the scores against "this class or another", all from one count.

    Words that are more frequent in the class than elsewhere rank first; `direction` changes that.
    """
    parsed = Options.parse(options, (*WITHOUT_TEST, CLASSES), "score_classes")

    def question(data: Engine) -> dict[Any, Scores]:
        by_class, fit = data.score_each_class(parsed), data.fit
        if options.get("direction") in ("for", "against") and "rate" not in next(iter(by_class.values())):
            raise OptionError(
                "direction ranks words, and dense features are words only under bins='presence'; "
                "add that, or leave direction out"
            )
        effective = parsed.effective((*SCORING, CLASSES)) | fit.options
        return {
            fit.labels[code]: Scores(fit, found, effective, data.backend_name)
            for code, found in by_class.items()
        }

    return _ask(X, y, parsed, options, Job(1), question)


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
    scored = {}
    for name, table in tables.items():
        try:
            if parsed.column_bins:
                table = load_source(table, target, parsed)
            scored[str(name)] = _scores(table, target, _with_own_bins(parsed, table), options)
        except MifsError as error:
            raise type(error)(f"{name}: {error}") from error
    merged = best_of(scored)
    find_features(
        [key for key in parsed.column_bins or () if isinstance(key, str)], merged.names, "column_bins"
    )
    merged.options = parsed.effective(SCORING)
    return merged


def _with_own_bins(options: Options, source: Any) -> Options:
    """A name in `column_bins` need only stand in one of several tables."""
    if not options.column_bins:
        return options
    known = set(source.schema.names)
    own = {key: spec for key, spec in options.column_bins.items() if key in known or not isinstance(key, str)}
    return options.changed(column_bins=own)


def select(X: Any, y: Any = None, *, k: int | str = 10, **options: Any) -> Selection:
    """Picks `k` features one by one, each for what it adds to those before it.

    Args:
        X, y: as for `score`.
        k: how many to pick; "auto" to stop at the first that is within chance; or "all". There are
            fewer if the candidates run out, and a constant feature is never one.
        **options: `method`, `fdr`, `alpha`, `side`, `include`, `exclude`, and those that read and bin.
    """
    return select_and_score(X, y, k=k, **options)[0]


def select_and_score(X: Any, y: Any, *, k: int | str, **options: Any) -> tuple[Selection, Scores]:
    """As `select`, with every feature's relevance too."""
    parsed, k = Options.parse(options, SELECTING, "select"), feature_count(k, "auto", "all")
    check_method(parsed, _missing_mode(X, parsed))
    likely = k if isinstance(k, int) else LIKELY_PICKS[k]
    job = Job(1.5 + (parsed.method != "mim") * likely / 2, selects=True)
    return _ask(X, y, parsed, options, job, partial(_selection, k=k, likely=likely, options=parsed))


def _selection(data: Engine, k: int | str, likely: int, options: Options) -> tuple[Selection, Scores]:
    names = data.fit.schema.names
    most = k if isinstance(k, int) else len(names)
    include, exclude = named_features(data.fit.schema, most, options)
    found = data.score(options)
    eligible = eligible_features(found, include, exclude, names)
    pool, candidates = data.pool(found, eligible, likely, options), int(np.count_nonzero(eligible))
    steps, gained = pick_greedily(pool, found, include, candidates, None if k == "auto" else most, options)
    if most and (doubt := _doubt(len(steps), candidates, found, pool.class_rows, options)):
        warn(doubt)

    indices = np.array([step.feature for step in steps], np.int64)
    columns = {"score": np.array([step.criterion for step in steps]), "relevance": found["score"][indices]}
    if CRITERIA[options.method].weight:
        columns["redundancy"] = np.array([step.redundancy for step in steps])
    columns["tied"], columns["gained"] = (
        np.array([step.tied for step in steps], np.int64),
        np.array(gained, bool),
    )
    if options.method == "cmi":  # away from order 1 it can be 0 though Shannon's test passes
        columns["gained"] &= columns["score"] > 0
    effective = options.effective(SELECTING) | data.fit.options
    shown = ["mi", "chance"] if options.measure == "corrected_mi" else [] if options.alpha == 1 else ["mi"]
    selection = Selection.of(
        data.fit, found, indices, shown, columns, effective | {"k": k}, data.backend_name
    )
    return selection, Scores(data.fit, found, effective, data.backend_name)


def _doubt(picks: int, candidates: int, found: Findings, class_rows: Array, options: Options) -> str | None:
    """Why a selection is empty or means nothing, if it is so."""
    outcome = "the picks are arbitrary" if picks else "nothing was picked"
    if not candidates:
        cause = "excluded or constant" if (found["levels"] > 1).any() else "constant"
        return f"{outcome}, because every feature is {cause} once it is binned"
    if np.count_nonzero(class_rows) == 1:
        return f"{outcome}, because the target has just one class"
    if class_rows.max() == 1 and options.measure == "corrected_mi":
        return f"{outcome}, because every row is a class of its own; name another target, or bin this one"
    if picks:
        return None
    return (
        f"{outcome}, because even the best of {counted(candidates, 'feature')} is not beyond chance at "
        f"fdr={options.fdr:g}; raise fdr, or give k a number to take the best ones anyway"
    )


def pairwise(X: Any, y: Any = None, *, features: Iterable[str | int] | None = None, **options: Any) -> Array:
    """The matrix of information between `features` (names or indices; all by default).

    Entry [i, j] is the score of feature i with feature j as the target, so away from order 1 it is
    not symmetric. Give `y` only to take a table's target out, or to bin on the rows that `score` would.
    """
    measure = {"measure": options.get("measure") or "mi"}
    parsed = Options.parse(options | measure, (*PACKING, ORDER, MEASURE), "pairwise")
    if _missing_mode(X, parsed) == "pairwise":
        raise OptionError("pairwise needs the same rows for every feature; use missing='level' or 'complete'")
    keys = None if features is None else listed("features", features)

    def question(data: Engine) -> Array:
        names = data.fit.schema.names
        chosen = (
            np.arange(len(names))
            if keys is None
            else np.array(find_features(keys, names, "features"), np.int64)
        )
        require_room(len(chosen))
        return information_matrix(data.against(chosen, parsed), chosen, parsed)

    job = Job(
        PASSES_OVER_PACKED,
        False,
        check_features=lambda count: require_room(count if keys is None else len(keys)),
    )
    return _ask(X, y, parsed, options, job, question)


def _is_packed(X: Any) -> bool:
    # The class for blocks is named rather than imported, which a small job should not wait for.
    return isinstance(X, Packed) or type(X).__module__ == "gpu_mifs.split.column_blocks"


def _missing_mode(X: Any, options: Options) -> str:
    return X.fit.options["missing"] if _is_packed(X) else options.missing


def _ask(
    X: Any, y: Any, options: Options, given: Mapping[str, Any], job: Job, question: Callable[[Engine], Answer]
) -> Answer:
    if not _is_packed(X):
        return answer(X, y, options, job, question)
    packing = option_names((INPUT, BINNING))
    said = options.effective((INPUT, BINNING))
    fixed = [name for name in packing if name in given and said.get(name, "given") != X.fit.options.get(name)]
    if fixed or y is not None:
        raise OptionError(
            f"{fixed[0] if fixed else 'y'} was fixed when the data was packed; give it to pack instead"
        )
    return question(Whole(rebound(X, options)) if isinstance(X, Packed) else X)
