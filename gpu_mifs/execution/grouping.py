"""Packs large data in groups of features. Each group has all the rows, so its bins are exact."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs._helpers.memory import host_budget, require_room
from gpu_mifs._helpers.progress import log
from gpu_mifs._helpers.threads import usable_cpus
from gpu_mifs.backends.base import Backend
from gpu_mifs.errors import counted
from gpu_mifs.execution import group_tasks as tasks
from gpu_mifs.execution.grid import Grid, groups_within
from gpu_mifs.execution.jobs import Job
from gpu_mifs.execution.numbering import Numbering
from gpu_mifs.execution.packed import Packed
from gpu_mifs.execution.runners import Deferred, Handle, LocalRunner, Runner
from gpu_mifs.execution.scanning import Request
from gpu_mifs.execution.settings import FEATURE_BYTES, ROW_BYTES, Settings
from gpu_mifs.execution.store import Store
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.files import Files
from gpu_mifs.inputs.names import KeyNames
from gpu_mifs.inputs.parts import parts_of, require_no_columns
from gpu_mifs.inputs.schema import Schema, joined_schemas, with_date_parts
from gpu_mifs.inputs.source import given_names, matrix_schema, named_part, reading_for, require_features
from gpu_mifs.options import PACKING
from gpu_mifs.packing.specs import column_bins_by_index
from gpu_mifs.stats.findings import gathered

HELD_SHARE = 6  # of a budget, 1 in this many bytes holds packed groups; the others wait on disk
LOADED_SHARE = 4  # of a task's room, 1 in this many bytes is for its group as it is loaded
PAIRS_SHARE = 4
PASSING_BYTES = 2**26  # for each thread, of a group that is not kept; larger ones are slower
LEAST_PART_BYTES = 2**24  # of such a group in each chunk, or cutting the parts would take most of the time


def pack_locally(data: Files | Dataset, y: Any, backend: Backend, device_budget: int, job: Job) -> Packed:
    options = job.options
    budget = host_budget(options.memory_limit) if backend.name == "cuda" else device_budget
    runner = LocalRunner(Store(backend, budget // HELD_SHARE, device_budget // HELD_SHARE), options.progress)
    settings = Settings(options.changed(backend=backend), budget, min(budget, device_budget))
    return pack_in_groups([data], y, getattr(data, "names", None), runner, settings, job)


def pack_in_groups(
    sources: Sequence[Any], y: Any, names: Sequence[str] | None, runner: Runner, settings: Settings, job: Job
) -> Packed:
    """Scans `sources`, encodes the target, and packs the groups or leaves that to the job's only pass.

    `names` are those that the features of a matrix came with.
    """
    options, weights = settings.options, settings.options.sample_weight
    if not options.weight_columns:  # an array goes to the one task that needs it
        settings = replace(settings, options=(options := options.changed(sample_weight=None)))
    whole = Grid.scanned(sources, Request(reading_for(y, options)), runner, settings)
    rows, is_table, targets = whole.outline.rows, whole.outline.kind == "table", whole.targets()
    if is_table:
        grids, schema = _parts_of_table(whole, y)
        if named := [own for own in (y, weights) if isinstance(own, str)]:
            targets = whole.only(named).columns()
    else:
        require_no_columns(y, options)
        own_names = names if whole.outline.kind == "matrix" else KeyNames(whole.keys)
        grids, schema = [whole], matrix_schema(len(whole.keys), own_names, options)
    del whole
    require_features(count := sum(len(grid.keys) for grid in grids))

    fixed = ROW_BYTES * rows + FEATURE_BYTES * count
    what = f"one column of {rows:,} rows, the classes, and the results for {counted(count, 'feature')}"
    require_room(fixed + 2 * max(grid.sizes.max() for grid in grids), settings.budget, what)
    target = runner.hold(tasks.read_target, targets, y, weights, rows, is_table, job.needs_target, settings)
    [(classes, weighting)] = runner.map(tasks.about_target, [(target,)])
    fixed += job.reserve(count, classes)

    plain = options.changed(
        text=None,
        columns=None,
        drop=(),
        labels=None,
        column_bins=None,
        names=None,
        sample_weight=None,
        given=(),
    )
    columns, own = [], []
    for grid in grids:
        is_renamed = grid.outline.kind == "table" and options.names is not None
        names = given_names(options.names, count) if is_renamed else None
        for batch in groups_within(grid.sizes, _group_room(grid, fixed, job), runner.lanes):
            columns.append(grid.columns(batch))
            own_options = plain.changed(bins=grid.settings.options.bins, names=names and names[batch])
            own.append(replace(settings, options=own_options))
    log.info("%s, in %s", counted(count, "feature"), counted(len(columns), "group"))
    if options.column_bins or options.given or options.missing == "complete":
        target, own = _surveyed(grids[0], schema, columns, own, target)

    recipes = [(*both, target, not job.outlives_call) for both in zip(columns, own, strict=True)]
    if job.passes > 1:
        groups = runner.spread(tasks.pack, recipes, "packing")
    else:
        groups = [Deferred(tasks.pack, recipe) for recipe in recipes]
    return Packed(
        runner,
        groups,
        (rows, count, classes),
        schema,
        options.effective(PACKING) | weighting,
        target,
        replace(settings, options=plain),
    )


def _group_room(grid: Grid, fixed: int, job: Job) -> int:
    """Returns the bytes that a group may have once it is loaded, beside `fixed` bytes that the job needs."""
    settings = grid.settings
    room = min(max(settings.budget - fixed, settings.budget // 4), settings.device_budget) // LOADED_SHARE
    if job.passes > 1:  # a task on pairs has two groups, and their planes or lists
        return room // PAIRS_SHARE if job.takes_pairs else room
    parts = LEAST_PART_BYTES * grid.outline.chunks * grid.outline.is_sparse
    return min(room, max(PASSING_BYTES * (settings.options.threads or usable_cpus()), parts))


def _parts_of_table(table: Grid, y: Any) -> tuple[list[Grid], Schema]:
    """Returns a grid for each part, and the schema of all but the plain columns, which come last."""
    options, grids, schemas = table.settings.options, [], []
    parts, traits = parts_of(table.keys, table.outline.traits, y, options)
    for part in parts:
        if part.kind == "table":
            grids.append(table.only(part.columns))
            # Beside words, columns that are only controlled for leave the selection one of words.
            kind = parts[0].kind if part.is_only_given(options) else "table"
            schemas.append(Schema(kind, [], traits=traits))
        else:
            grids.append(table.expanded(part))
            schemas.append(named_part(part, grids[-1].keys, traits, options))
    return grids, joined_schemas(schemas)


def _surveyed(
    grid: Grid, schema: Schema, columns: list[Deferred], settings: list[Settings], target: Handle
) -> tuple[Handle, list[Settings]]:
    """Makes a first pass, for what no group knows alone: the complete rows, and which feature is which.

    Returns the target in the rows to use, and each group's settings with its own `column_bins` and `given`.
    """
    runner, options = grid.runner, grid.settings.options
    surveys = runner.map(tasks.survey, list(zip(columns, settings, strict=True)), "surveying")
    numbering = Numbering.of([survey.schema for survey in surveys], schema)
    names = numbering.schema.names
    if options.missing == "complete":
        incomplete: Array = np.bitwise_or.reduce([survey.incomplete for survey in surveys])
        lacking = gathered(
            list(zip(numbering.features, (own.lacking for own in surveys), strict=True)), len(names)
        )
        target = runner.hold(tasks.complete_rows, target, incomplete, lacking, names)
    bins = [dict[str | int, str]() for _ in settings]
    for feature, spec in column_bins_by_index(options, names).items():
        group, place = numbering.home(feature)
        bins[group][place] = spec
    given = [numbering.home(feature) for feature in with_date_parts(options.given, numbering.schema, "given")]
    return target, [
        replace(
            own,
            options=own.options.changed(
                column_bins=bins[group], given=[place for home, place in given if home == group]
            ),
        )
        for group, own in enumerate(settings)
    ]
