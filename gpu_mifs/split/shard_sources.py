"""One shard as a source. Unlike a whole data set, it may have no rows (then it is None) or no features."""

from pathlib import Path
from typing import Any

import numpy as np

from gpu_mifs.errors import EmptyError
from gpu_mifs.inputs.containers import read_container
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.source import Schema, Source, features_of, read_dataset, with_target
from gpu_mifs.options import Options


def of_file(path: Path, root: Path, y: str | None, options: Options) -> Source | None:
    """`root` is the folder of all shards, below which folder names may hold columns."""
    try:
        dataset = read_dataset([path], y, options, root)
    except EmptyError:
        return None
    return _of_dataset(dataset, y, options)


def of_container(container: Any, y: str | None, options: Options) -> Source | None:
    return _of_dataset(read_container(container, as_table=True), y, options)


def _of_dataset(dataset: Dataset, y: str | None, options: Options) -> Source | None:
    if not (rows := dataset.features.shape[0]):
        return None
    dataset = with_target(dataset, y, rows, options.for_a_shard(), needed=False)
    try:
        features, schema = features_of(dataset, options.for_a_shard())
    except EmptyError:
        features, schema = np.empty((rows, 0), np.uint8), Schema("text", [])
    return Source(features, dataset.target, schema, rows)
