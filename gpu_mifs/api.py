"""The public calls. docs/reference.md lists their options."""

import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.errors import InputError, MifsError, OptionError
from gpu_mifs.execution import jobs, placement
from gpu_mifs.execution.packed import Packed
from gpu_mifs.inputs.files import LABEL, TEXT, is_path, list_files
from gpu_mifs.inputs.names import find_features
from gpu_mifs.options import (
    BINNING,
    CLASSES,
    INPUT,
    MEASURE,
    ORDER,
    PACKING,
    PAIRS,
    RANKING,
    SCORING,
    SELECTING,
    Options,
    feature_count,
    listed,
    option_names,
    sees_classes,
    whole_number,
)
from gpu_mifs.results.pairs import Pairs
from gpu_mifs.results.scores import Scores
from gpu_mifs.results.selection import Selection
from gpu_mifs.selection.criteria import check_method


def pack(X: Any, y: Any = None, **options: Any) -> Packed:
    """Discretizes and uploads once, for many calls of `score`, `select` and `pairwise`.

    It takes the options that read and bin, and holds its own copy of what it needs from `X`.
    """
    X, y, options = _prepared(X, y, options)
    parsed = Options.parse(options, PACKING, "pack")
    if isinstance(X, Packed):
        raise InputError("X is packed already; pass it to score or select as it is")
    return placement.run(jobs.Packing(parsed), X, y)


def score(X: Any, y: Any = None, **options: Any) -> Scores:
    """Scores every feature against the target, in bits.

    Args:
        X: rows by features: a dense or sparse matrix on the host or the GPU, a table, a path, or packed data.
        y: each row's class, or the name of the table's column that holds it.
        **options: `measure`, `alpha`, `bins`, `sample_weight`, `given`, `permutations` and others.
    """
    X, y, options = _prepared(X, y, options)
    return _run(jobs.Scoring(Options.parse(options, SCORING, "score")), X, y, options)


def score_for_display(X: Any, y: Any = None, **options: Any) -> Scores:
    """As `score`. A table also gets `chance`, which shows what each feature's levels alone earn it."""
    X, y, options = _prepared(X, y, options)
    return _run(jobs.Scoring(Options.parse(options, SCORING, "score"), chance_in_tables=True), X, y, options)


def score_each_column(X: Any, y: Any, **options: Any) -> Scores:
    """As `score`, but no column is skipped as an index, and text stays categories."""
    return _run(jobs.Scoring(Options.parse(options, SCORING, "score").changed(as_given=True)), X, y, options)


def score_classes(X: Any, y: Any = None, **options: Any) -> dict[Any, Scores]:
    """For each class, the scores against "this class or another", all from one count.

    Words that are more frequent in the class than elsewhere rank first; `direction` changes that.
    """
    X, y, options = _prepared(X, y, options)
    parsed = Options.parse(options, (*RANKING, CLASSES), "score_classes")
    return _run(jobs.ClassScoring(parsed, options.get("direction") in ("for", "against")), X, y, options)


def score_tables(
    tables: Mapping[str, Any] | Sequence[Any], target: str | None = None, **options: Any
) -> Scores:
    """Scores each table on its own, and ranks all their features together.

    A name that stands in several tables keeps its best score, and `.collisions` lists each such name.
    In a list, a path is known by itself and any other table as "table_1", "table_2", ...
    """
    from gpu_mifs.results.merging import best_of

    parsed = Options.parse(options, RANKING, "score_tables")
    if isinstance(tables, list | tuple):
        tables = {
            os.fspath(table) if isinstance(table, str | os.PathLike) else f"table_{n}": table
            for n, table in enumerate(tables, 1)
        }
    if not isinstance(tables, Mapping) or not tables:
        raise InputError(
            "give the tables as a list, or as a mapping from their names; for one table use score"
        )
    scored, job = {}, jobs.Scoring(parsed.changed(among_other_tables=True))
    for name, table in tables.items():
        try:
            scored[str(name)] = _run(job, *_prepared(table, target, {})[:2], options)
        except MifsError as error:
            raise type(error)(f"{name}: {error}") from error
    merged = best_of(scored)
    find_features(
        [key for key in parsed.column_bins or () if isinstance(key, str)], merged.names, "column_bins"
    )
    merged.options = parsed.effective(SCORING)
    return merged


def select(X: Any, y: Any = None, *, k: int | str = 10, **options: Any) -> Selection:
    """Picks `k` features one by one, each for what it adds to those before it.

    Args:
        X, y: as for `score`.
        k: how many to pick; "auto" to stop at the first that is within chance; or "all". There are
            fewer if the candidates run out, and a constant feature is never one.
        **options: `method`, `fdr`, `include`, `exclude`, `given`, `resamples`, `bins` and others.
    """
    return select_and_score(X, y, k=k, **options)[0]


def select_and_score(X: Any, y: Any, *, k: int | str, **options: Any) -> tuple[Selection, Scores]:
    """As `select`, with every feature's relevance too."""
    X, y, options = _prepared(X, y, options)
    parsed, k = Options.parse(options, SELECTING, "select"), feature_count(k, "auto", "all")
    check_method(parsed, _missing_mode(X, parsed))
    if k == "auto" or options.get("fdr", Options.fdr) != Options.fdr:
        parsed.require_chance("k='auto'" if k == "auto" else "fdr")
    return _run(jobs.Selecting(parsed, k), X, y, options)


def score_pairs(
    X: Any, y: Any = None, *, k: int = 100, features: Iterable[str | int] | None = None, **options: Any
) -> Pairs:
    """Scores every pair of features against the target, and returns the best `k`.

    Args:
        X, y: as for `score`.
        features: the names or indices of the only ones to search among.
        **options: `by`, which is "synergy" or "joint", and those that read and bin.
    """
    X, y, options = _prepared(X, y, options)
    parsed, chosen = (
        Options.parse(options, (*PACKING, PAIRS), "score_pairs"),
        None if features is None else listed("features", features),
    )
    return _run(jobs.PairScoring(parsed, chosen, whole_number("k", k, 0)), X, y, options)


def pairwise(X: Any, y: Any = None, *, features: Iterable[str | int] | None = None, **options: Any) -> Array:
    """The matrix of information between `features` (names or indices; all by default).

    Entry [i, j] is the score of feature i with feature j as the target, so away from order 1 it is
    not symmetric. Give `y` only to take a table's target out, or to bin on the rows that `score` would.
    """
    X, y, options = _prepared(X, y, options)
    measure = {"measure": options.get("measure") or "mi"}
    parsed = Options.parse(options | measure, (*PACKING, ORDER, MEASURE), "pairwise")
    if _missing_mode(X, parsed) == "pairwise":
        raise OptionError("pairwise needs the same rows for every feature; use missing='level' or 'complete'")
    return _run(
        jobs.Pairwise(parsed, None if features is None else listed("features", features)), X, y, options
    )


def _prepared(X: Any, y: Any, given: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """Lists any files. A corpus names its own text and target, and a frame's column may have a number."""
    y = str(y) if isinstance(y, Integral) and not isinstance(y, bool) else y
    if isinstance(X, Packed) and sees_classes(X.options["bins"], X.options["column_bins"]):
        return (
            X,
            y,
            {name: X.options[name] for name in ("bins", "column_bins")} | given,
        )  # they decide defaults
    if not is_path(X):
        return X, y, given
    files, has_target = list_files(X), y is not None or given.get("labels") is not None
    if files.format == "class folders" and has_target:
        files = files.as_documents(LABEL) if isinstance(y, str) and y == LABEL else files.as_shards()
    if files.format not in ("class folders", "fastText"):
        return files, y, given
    implied = {"text": TEXT} | ({"label_separator": " "} if files.format == "fastText" else {})
    return files, y if has_target else LABEL, implied | given


def _missing_mode(X: Any, options: Options) -> str:
    return X.options["missing"] if isinstance(X, Packed) else options.missing


def _run(job: jobs.Job, X: Any, y: Any, given: Mapping[str, Any]) -> Any:
    """Answers a job. `given` has the options that the caller named, which packed data may have fixed."""
    if not isinstance(X, Packed):
        return placement.run(job, X, y)
    said = job.options.effective((INPUT, BINNING))
    fixed = [
        name
        for name in option_names((INPUT, BINNING))
        if name in given and said.get(name, "given") != X.options.get(name)
    ]
    if sees_classes(X.options["bins"], X.options["column_bins"]) and not job.options.bins_see_classes:
        raise OptionError(
            "the data was packed with bins='mdl', which changes the defaults; pass that here too"
        )
    if fixed or y is not None:
        raise OptionError(
            f"{fixed[0] if fixed else 'y'} was fixed when the data was packed; give it to pack instead"
        )
    return placement.on_packed(job, X)
