"""What runs where a block of columns lies. Whatever leaves a task for another block is on the host."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, code_dtype, to_host
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.inputs.containers import is_table, read_container
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.source import Schema, Source, checked_rows, source_of, with_target
from gpu_mifs.options import Options
from gpu_mifs.packing.pack import classes_of, in_complete_rows, missing_in, pack_source
from gpu_mifs.packing.packed import Fit, Packed
from gpu_mifs.packing.target import Target, encode_target
from gpu_mifs.selection.candidates import Candidates, Contenders, Running
from gpu_mifs.selection.evidence import Evidence
from gpu_mifs.selection.greedy import candidates_for
from gpu_mifs.selection.pairwise import scores_against
from gpu_mifs.split.parts import Recipe, Work, loaded
from gpu_mifs.stats.permutations import null_scores, shuffled


class Survey(NamedTuple):
    schema: Schema
    incomplete: Array  # each row's bit
    lacking: Array


def _dataset(data: Any) -> Dataset:
    return data if isinstance(data, Dataset) else read_container(data, as_table=True)


def _source(recipe: Recipe, options: Options) -> Source:
    data = loaded(recipe)
    if isinstance(data, Source):
        return data
    dataset = _dataset(data)
    if is_table(dataset.features):  # a block of a table has no dropped columns any more
        options = options.changed(drop=())
    return source_of(dataset, None, options, needs_target=False)


def read_target(recipe: Recipe, y: Any, work: Work, needed: bool) -> Target:
    dataset = _dataset(loaded(recipe))
    rows = checked_rows(dataset.features.shape[0])
    values = with_target(dataset, y, rows, work.options, needed).target
    target = encode_target(work.backend(), values, rows, work.options.target_bins)
    return target._replace(codes=to_host(target.codes))


def rows_of(target: Target) -> int:
    return len(target.codes if target.kept is None else target.kept)


def rows_and_classes(target: Target) -> tuple[int, int]:
    return rows_of(target), len(target.labels)


def survey(recipe: Recipe, work: Work) -> Survey:
    source = _source(recipe, work.options)
    incomplete, lacking = missing_in(work.backend(), source.features)
    return Survey(source.schema, np.packbits(incomplete), lacking)


def complete_rows(target: Target, incomplete: Array, lacking: Array, names: list[str]) -> Target:
    return in_complete_rows(
        target, np.unpackbits(incomplete, count=rows_of(target)).view(bool), lacking, names
    )


def pack(recipe: Recipe, target: Target, work: Work) -> Packed:
    return pack_source(
        work.backend(), _source(recipe, work.options), work.options, borrow=False, target=target
    )


def facts(packed: Packed) -> tuple[Fit, str]:
    return packed.fit, packed.backend.name


def class_rows(packed: Packed) -> Array:
    return packed.classes.host_totals


def pack_and_ask(
    recipe: Recipe, target: Target, work: Work, question: Callable[..., Any], *arguments: Any
) -> Any:
    packed = pack(recipe, target, work)
    return facts(packed), question(packed, *arguments)


def shuffles(target: Target, seed: int, numbers: range, work: Work) -> Array:
    backend, dtype = work.backend(), code_dtype(len(target.labels))
    classes = classes_of(backend, target)
    drawn = (shuffled(classes, seed, number, 1).cells.astype(dtype) for number in numbers)
    return np.concatenate([to_host(cells) for cells in drawn])


def nulls(packed: Packed, options: Options, *drawn: Array) -> Array:
    cells = np.concatenate(drawn)

    def draw(start: int, number: int) -> Contexts:
        return Contexts.shuffles(
            packed.backend.upload(cells[start : start + number]).astype(np.int32), packed.classes
        )

    return to_host(null_scores(packed, options, len(cells), draw))


def codes(packed: Packed, feature: int) -> Codes:
    values, levels, _ = packed.codes(feature)
    return Codes(to_host(values).copy(), levels)  # a view would keep its whole block alive


def _here(packed: Packed, sent: Codes) -> Codes:
    return Codes(packed.backend.upload(sent.values), sent.levels)


def only(packed: Packed, features: Array) -> Packed:
    return packed.only(features).for_many_passes(None)


def against(packed: Packed, target: Codes, options: Options) -> Array:
    return scores_against(packed, _here(packed, target), options)


def step(
    packed: Packed, before: tuple[Running, Any], options: Options, reference: float | None,
    closed: int | None, pick: Codes | None, weights: Array, *earlier: Codes,
) -> tuple[Running, Contenders | None]:  # fmt: skip
    """Scores a block against the last pick, and finds its contenders. `earlier` is for sleepers."""
    candidates = candidates_for(packed, before[0].copy(), options)
    if closed is not None:
        candidates.close(closed)
    if pick is not None:
        candidates.reweigh(weights)
        candidates.add_pick(_here(packed, pick))
    found = (
        None
        if reference is None
        else candidates.contenders(reference, lambda number: _here(packed, earlier[number]))
    )
    return candidates.running, found


def contenders(state: tuple[Running, Contenders]) -> Contenders:
    return state[1]


def _for_reading(packed: Packed, state: tuple[Running, Any], options: Options) -> Candidates:
    """The candidates after a step. They share its arrays, so they must not take another."""
    return candidates_for(packed, replace(state[0]), options)


def describe(packed: Packed, state: tuple[Running, Any], options: Options, feature: int) -> Contenders:
    return _for_reading(packed, state, options).describe(np.array([feature]))


def evidence(
    packed: Packed, state: tuple[Running, Any], options: Options, feature: int, *earlier: Codes
) -> Evidence:
    candidates = _for_reading(packed, state, options)
    return candidates.evidence(feature, packed.codes(feature), lambda number: _here(packed, earlier[number]))
