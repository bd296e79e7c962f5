"""The tasks that run where a group of features lies. Whatever leaves one for another group is on the host."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, code_dtype, is_sparse, numbered, to_host
from gpu_mifs._helpers.memory import return_freed_memory
from gpu_mifs.counting.contexts import Codes
from gpu_mifs.execution.runners import Handle, value_of
from gpu_mifs.execution.settings import Settings
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.schema import Schema
from gpu_mifs.inputs.source import source_of
from gpu_mifs.inputs.targets import target_of
from gpu_mifs.inputs.weights import weights_of
from gpu_mifs.options import Options
from gpu_mifs.packing.group import FeatureGroup, Fit
from gpu_mifs.packing.pack import classes_of, in_complete_rows, missing_in, pack_source
from gpu_mifs.packing.sparse_input import CleanMatrix
from gpu_mifs.packing.target import Target, encode_target
from gpu_mifs.pairs.matrix import scores_against
from gpu_mifs.selection.candidates import Candidates, CodesOfPick, Contenders, Running, ready_for_steps
from gpu_mifs.selection.evidence import Evidence, counted
from gpu_mifs.selection.greedy import candidates_for
from gpu_mifs.stats.permutations import null_scores, shuffled

State = tuple[Running, Contenders | None]  # of one group, after a greedy step


class Survey(NamedTuple):
    schema: Schema
    incomplete: Array  # a bit for each row
    lacking: Array  # the values that each feature lacks


def read_target(
    dataset: Dataset,
    y: Any,
    sample_weight: Any,
    rows: int,
    is_table: bool,
    is_needed: bool,
    settings: Settings,
) -> Target:
    """Encodes the target, which is in `dataset` unless `y` or a file of labels holds it."""
    weights = weights_of(dataset, y, rows, settings.options.changed(sample_weight=sample_weight))
    if is_table and not isinstance(y, str):  # for the words of a refusal
        import pyarrow as pa

        dataset = replace(dataset, features=pa.Table.from_arrays([], []))
    values = target_of(dataset, y, rows, settings.options, is_needed)
    target = encode_target(settings.backend(), values, weights, rows, settings.options)
    return target._replace(codes=to_host(target.codes))


def about_target(target: Target) -> tuple[int, dict[str, str]]:
    """Returns what `Contexts.size` will be, and the target's `weighting`."""
    return len(target.labels) + (target.pointers is not None), target.weighting


def survey(dataset: Dataset, settings: Settings) -> Survey:
    source, backend = source_of(dataset, None, settings.options, None, False), settings.backend()
    features = CleanMatrix.of(backend, source.features) if is_sparse(source.features) else source.features
    incomplete, lacking = missing_in(backend, features)
    return Survey(source.schema, np.packbits(incomplete), lacking)


def complete_rows(target: Target, incomplete: Array, lacking: Array, names: Sequence[str]) -> Target:
    rows = target.rows if target.kept is None else len(target.kept)
    return in_complete_rows(target, np.unpackbits(incomplete, count=rows).view(bool), lacking, names)


def pack(dataset: Dataset, settings: Settings, target: Target, borrow: bool) -> FeatureGroup:
    return_freed_memory(settings.budget)
    source = source_of(dataset, None, settings.options, None, False)
    return pack_source(settings.backend(), source, settings.options, borrow=borrow, target=target)


def with_facts(
    group: FeatureGroup, question: Callable[..., Any], *arguments: Any
) -> tuple[tuple[Fit, str], Any]:
    """Returns what a group has fitted and the name of its back end, and then its answer to a question."""
    return (group.fit, group.backend.name), question(group, *arguments)


def class_rows(group: FeatureGroup) -> Array:
    """Returns the rows in each class, as strata by classes."""
    return group.classes.host_totals.reshape(group.classes.strata, -1)


def strata(group: FeatureGroup, *given: Codes) -> Codes:
    """Numbers the combinations of some features' levels that have rows."""
    joint = np.zeros(group.classes.rows, np.int64)
    for values, levels, held in given:
        joint *= levels
        joint[slice(None) if held is None else held] += values
        combinations, joint = numbered(joint)
    return Codes(joint.astype(code_dtype(len(combinations))), len(combinations))


def shuffles(target: Target, strata: Codes | None, seed: int, numbers: range, settings: Settings) -> Array:
    """Draws the shuffles with these numbers, as shuffles by rows."""
    classes = classes_of(settings.backend(), target)
    if strata is not None:
        classes = classes.within(strata._replace(values=settings.backend().upload(strata.values)))
    dtype = code_dtype(classes.to_shuffle.size)
    return np.concatenate([to_host(shuffled(classes, seed, number, 1).astype(dtype)) for number in numbers])


def nulls(group: FeatureGroup, options: Options, *drawn: Array) -> Array:
    """Scores the features under the shuffles that were `drawn`, as shuffles by features."""
    cells = np.concatenate(drawn)

    def draw(start: int, number: int) -> Array:
        return group.backend.upload(cells[start : start + number]).astype(np.int32)

    return to_host(null_scores(group, options, len(cells), draw))


def codes(group: FeatureGroup, feature: int) -> Codes:
    values, levels, held = group.codes(feature)
    # A view would keep its whole group alive.
    return Codes(to_host(values).copy(), levels, None if held is None else to_host(held).copy())


def _uploaded(group: FeatureGroup, sent: Codes) -> Codes:
    upload = group.backend.upload
    return Codes(upload(sent.values), sent.levels, None if sent.held is None else upload(sent.held))


def only(group: FeatureGroup, features: Array) -> FeatureGroup:
    return group.only(features).for_many_passes(None)


def against(group: FeatureGroup, target: Codes, options: Options) -> Array:
    return scores_against(group, _uploaded(group, target), options)


def ready(group: FeatureGroup, eligible: Array, options: Options) -> FeatureGroup:
    """Prepares a group for greedy steps, which may each get it from disk and so can leave nothing in it."""
    group = ready_for_steps(group, eligible, options)
    return (
        group
        if options.method == "mim"
        else replace(group, blocks=[block.settled() for block in group.blocks])
    )


def _codes_of(group: FeatureGroup, picks: list[Handle]) -> CodesOfPick:
    return lambda number: _uploaded(group, value_of(picks[number]))


def step(
    group: FeatureGroup, before: State, options: Options, reference: float | None,
    closed: int | None, pick: Codes | None, weights: Array, picks: list[Handle],
) -> State:  # fmt: skip
    """Scores a group against the last pick, and finds its contenders. Sleepers catch up on `picks`."""
    candidates = candidates_for(group, before[0].copy(), options)
    if closed is not None:
        candidates.close(closed)
    if pick is not None:
        candidates.reweigh(weights)
        candidates.add_pick(_uploaded(group, pick))
    found = None if reference is None else candidates.contenders(reference, _codes_of(group, picks))
    return candidates.running, found


def contenders(state: State) -> Contenders | None:
    return state[1]


def _for_reading(group: FeatureGroup, state: State, options: Options) -> Candidates:
    """Returns the candidates after a step. They share its arrays, so they must not take another."""
    return candidates_for(group, replace(state[0]), options)


def describe(group: FeatureGroup, state: State, options: Options, feature: int) -> Contenders:
    return _for_reading(group, state, options).describe(feature)


def evidence(
    group: FeatureGroup, state: State, options: Options, feature: int, with_table: bool, picks: list[Handle]
) -> Evidence:
    found = _for_reading(group, state, options).evidence(
        feature, group.codes(feature) if with_table else None, _codes_of(group, picks)
    )
    return counted([found])[0]
