"""A sparse matrix in shards of rows, which stay where they are. Their counts add.

Only vectors with an entry for each row or each feature pass through the client: the classes, a pick, tables.
"""

from dataclasses import dataclass, replace
from itertools import compress, pairwise
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, code_dtype, offsets_of, to_host
from gpu_mifs._helpers.progress import log
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.fitted import Cuts, FittedBins
from gpu_mifs.counting.block import Block
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.counting.layouts import SparseCodes
from gpu_mifs.engine import Job
from gpu_mifs.packing.pack import classes_of, fit_of, in_complete_rows
from gpu_mifs.packing.packed import Packed
from gpu_mifs.packing.sparse import presence_cuts
from gpu_mifs.packing.specs import PRESENCE, Specs
from gpu_mifs.packing.target import encode_target
from gpu_mifs.split import row_tasks as tasks
from gpu_mifs.split.parts import Tall, Work, loaded
from gpu_mifs.split.runners import Handle, Runner
from gpu_mifs.split.shard_union import added_up, differ_in_type, whole_source

BYTES_PER_RUN = 256  # while the distinct values of all shards are merged


@dataclass(eq=False)
class ShardedCodes(SparseCodes):
    runner: Runner
    pieces: list[Handle]
    first_rows: Array  # of each piece, and one past the last
    holders: Array  # each feature's entries

    @property
    def entries(self) -> int:
        return int(self.holders.sum())


class ShardedBlock(Block):
    """Plans and reduces as any block does, but has the shards count."""

    layout: ShardedCodes

    @property
    def _asked(self) -> Array | None:
        return None if len(self) == self.layout.columns else self.columns

    def raw_counts(self, contexts: Contexts) -> Array:
        layout, cells = self.layout, to_host(contexts.cells).astype(code_dtype(contexts.size))
        held = None if contexts.held is None else to_host(contexts.held)
        edges: Array = layout.first_rows if held is None else np.searchsorted(held, layout.first_rows)
        arguments = [
            (
                piece,
                self._asked,
                cells[:, start:stop],
                None if held is None else held[start:stop] - first,
                contexts.conditions,
                contexts.classes,
            )
            for piece, first, (start, stop) in zip(
                layout.pieces, layout.first_rows, pairwise(edges), strict=False
            )
        ]
        return self.backend.upload(layout.runner.sum(tasks.count, arguments))

    def codes(self, place: int) -> Codes:
        layout = self.layout
        parts = layout.runner.map(tasks.codes, [(piece, int(self.columns[place])) for piece in layout.pieces])
        held = np.concatenate(
            [part.held + first for part, first in zip(parts, layout.first_rows, strict=False)]
        )
        values = np.concatenate([part.values for part in parts])
        return Codes(self.backend.upload(values), int(self.levels[place]), self.backend.upload(held))

    def by_presence(self) -> Block | None:
        layout = self.layout
        if layout.presence is None:
            return None
        pieces = [layout.runner.hold(tasks.by_presence, piece) for piece in layout.pieces]
        return self._with_two_levels(replace(layout, pieces=pieces))

    def stored_codes(self) -> Array:
        return self.layout.holders[self.columns]

    def entries(self) -> tuple[Array, Array]:
        layout = self.layout
        parts = layout.runner.map(tasks.entries, [(piece, self._asked) for piece in layout.pieces])
        rows = np.concatenate(
            [row + first for (_, row), first in zip(parts, layout.first_rows, strict=False)]
        )
        return self.backend.upload(np.concatenate([slot for slot, _ in parts])), self.backend.upload(rows)


def pack_shards(tall: Tall, runner: Runner, work: Work, job: Job, backend: Backend) -> Packed:
    """`backend` is this process's, which adds up and reduces."""
    options, work = work.options, replace(work, outlives_call=job.outlives_call)
    shards = runner.spread(tasks.read, [(recipe, work) for _, recipe, _ in tall.shards], "reading")
    summaries = runner.map(tasks.summary, [(shard,) for shard in shards])
    names = [name for (name, _, _), summary in zip(tall.shards, summaries, strict=True) if summary]
    shards, summaries = list(compress(shards, summaries)), list(filter(None, summaries))
    y = tall.y
    if tall.whole_target and differ_in_type([summary.target for summary in summaries]):
        [y] = runner.map(loaded, [(tall.whole_target,)])
    source, columns = whole_source(y, names, summaries, work, job)
    features = len(source.schema.names)
    job.check_features(features)
    log.info("%s rows and %s features, in %d shards", f"{source.rows:,}", f"{features:,}", len(shards))

    target = encode_target(backend, source.target, source.rows, options.target_bins)
    lacking = added_up([summary.lacking for summary in summaries], columns, features)
    if options.missing == "complete":
        incomplete = np.concatenate([summary.incomplete for summary in summaries])
        target = in_complete_rows(target, incomplete, lacking, source.schema.names)
    pieces, rows, first = [], [], 0
    for shard, summary, own in zip(shards, summaries, columns, strict=True):
        for piece in summary.pieces:
            kept = np.arange(piece.start, piece.stop)
            kept = kept if target.kept is None else kept[target.kept[first + kept]]
            if len(kept):
                chosen = piece if len(kept) == piece.stop - piece.start else kept
                pieces.append((shard, tasks.Cut(chosen, own, features, source.features.dtype), work))
                rows.append(len(kept))
        first += len(summary.incomplete)
    holders = added_up([summary.holders for summary in summaries], columns, features)
    holders = holders if target.kept is None else runner.sum(tasks.holders, pieces)

    classes = classes_of(backend, target)
    specs, everything = Specs.resolve(source, options, classes.host_totals), np.arange(features)
    fits = (
        None
        if specs.common == PRESENCE and not lacking.any()
        else _fit(pieces, specs, sum(rows), holders, runner, work)
    )
    bins = FittedBins.of([(everything, presence_cuts(features))] if fits is None else fits)
    levels, sent_fits = bins.gather("levels"), None if fits is None else runner.hold(list, fits)
    del shards, shard  # so that each is dropped once its last piece is packed
    packed = [runner.hold(tasks.pack, *pieces.pop(0), levels, sent_fits) for _ in rows]
    layout = ShardedCodes(None, None, sum(rows), features, runner, packed, offsets_of(rows), holders)
    if fits is not None and any(summary.is_sparse for summary in summaries):
        layout.presence = replace(layout, pieces=[])  # each piece has its own
    hidden = bins.gather("missing") * (options.missing == "pairwise")
    block = ShardedBlock(backend, layout, everything, everything, levels, hidden)
    counted_on = "+".join(sorted(set(runner.map(tasks.backend_name, [(own,) for own in packed]))))
    return Packed(backend, [block], classes, fit_of(source, bins, target, options), counted_on)


def _fit(
    pieces: list[Any], specs: Specs, rows: int, holders: Array, runner: Runner, work: Work
) -> list[tuple[Array, Cuts]]:
    """Exact bins, from each piece's distinct values, merged for a range of features at a time."""
    runs = [runner.hold(tasks.runs, *piece) for piece in pieces]
    sizes = runner.sum(tasks.run_counts, [(own,) for own in runs]) + 4
    groups = specs.batches(sizes, min(work.budget // BYTES_PER_RUN, -(-sizes.sum() // runner.lanes)))
    fits = [
        runner.hold(
            tasks.fit,
            spec,
            rows,
            rows - holders[features],
            *(runner.hold(tasks.some_runs, own, features) for own in runs),
        )
        for spec, features in groups
    ]
    return list(
        zip(
            (features for _, features in groups),
            runner.map(tasks.itself, [(fit,) for fit in fits]),
            strict=True,
        )
    )
