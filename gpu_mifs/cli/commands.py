"""`score` and `select`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpu_mifs import api
from gpu_mifs._helpers.progress import log
from gpu_mifs.cli import output
from gpu_mifs.cli.messages import notice
from gpu_mifs.errors import OptionError
from gpu_mifs.inputs.files import Files, list_files
from gpu_mifs.results import plots
from gpu_mifs.results.pairs import Pairs
from gpu_mifs.results.scores import Scores, keep_rule
from gpu_mifs.results.selection import Selection

FDR_PERMUTATIONS = 200  # for --fdr without --permutations


def score(
    data: list[str], target: str | None = None, outputs: Sequence[str] = (), plot: str | None = None,
    k: Any = None, threshold: float | None = None, fdr: float | None = None,
    per_class: bool = False, separate: bool = False, **options: Any,
) -> None:  # fmt: skip
    rule, sources = keep_rule(k, threshold, fdr), _checked_files(data, outputs, plot, options)
    if (per_class or separate) and (fdr is not None or "permutations" in options):
        raise OptionError("--fdr and --permutations do not go with --per-class or --separate; leave one out")
    if per_class and separate:
        raise OptionError("--per-class does not go with --separate; leave one out")
    if "direction" in options and not per_class:
        raise OptionError("--direction ranks the words of each class; add --per-class")
    if per_class:
        by_class = api.score_classes(sources, target, **options)
        kept = {label: scores.keep(**rule) if rule else scores for label, scores in by_class.items()}
        _note_rows_left_out(next(iter(by_class.values())))
        tables, bars = {label: own.table for label, own in kept.items()}, "all" if rule else 10
        with output.then_plot(lambda figure: plots.plot_classes(kept, k=bars, figure=figure), plot):
            output.emit_classes(tables, outputs, every_row=bool(rule))
        return
    if separate:
        scores = api.score_tables(
            {str(own.paths[0]): own for files in sources for own in files.each()}, target, **options
        )
    else:
        defaults = {} if fdr is None else {"permutations": FDR_PERMUTATIONS}
        scores = api.score_for_display(sources, target, **defaults | options)
    result = scores.keep(**rule) if rule else scores
    _finish(result, outputs, plot)


def select(
    data: list[str],
    target: str | None = None,
    outputs: Sequence[str] = (),
    plot: str | None = None,
    **options: Any,
) -> None:
    selection = api.select(_checked_files(data, outputs, plot, options), target, **options)
    _finish(selection, outputs, plot)


def pairs(
    data: list[str],
    target: str | None = None,
    outputs: Sequence[str] = (),
    plot: str | None = None,
    **options: Any,
) -> None:
    found = api.score_pairs(_checked_files(data, outputs, plot, options), target, **options)
    _note_rows_left_out(found)
    with output.then_plot(lambda figure: found.plot(ax=figure.subplots()), plot):
        for path in output.destinations(outputs):
            output.emit(found.title, found.table, path, every_row="k" in options)


def _checked_files(
    data: list[str], outputs: Sequence[str], plot: str | None, options: dict[str, Any]
) -> list[Files]:
    """Refuses a bad output before the work, and readies `options` for the Python call."""
    sources = list(map(list_files, data))
    paths = [path for files in sources for path in files.paths]
    labels = [
        Path(own) for name in ("labels", "names", "stop_words") if isinstance(own := options.get(name), str)
    ]
    output.check_outputs(outputs, output.TABLE_SUFFIXES, paths + labels)
    if plot is not None:
        output.check_outputs([plot], output.PLOT_SUFFIXES, paths)
        plots.require_matplotlib()
    if "column_bins" in options:
        options["column_bins"] = dict(options["column_bins"])
    return sources


def _finish(result: Scores | Selection, outputs: Sequence[str], plot: str | None) -> None:
    _note_rows_left_out(result)
    with output.then_plot(lambda figure: result.plot(ax=figure.subplots()), plot):
        for path in output.destinations(outputs):
            if path is not None and output.suffix_of(path) == ".json":
                (result if isinstance(result, Selection) else result.keep(k="all")).save(path)
                log.info("wrote %s", path)
            else:
                output.emit(result.title, result.table, path, every_row=isinstance(result, Selection))


def _note_rows_left_out(result: Scores | Selection | Pairs) -> None:
    """Packing has noted the rows that have no target."""
    if result.rows_left_out and result.options["missing"] == "complete":
        notice(f"{result.rows_left_out:,} rows were left out for a missing value")
