"""Data past the memory limit, on several workers, and past 2^31 cells or non-zeros.

`non-zeros` sets about 10 GB aside under TMPDIR.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from scipy import sparse

from bench import agreement, generators, ours, processes
from bench.harness import AtMost, Faster, Rival, Row, Scale, Work, race, timed
from bench.rivals import scipy_words

SHARDS = 4


@contextmanager
def _parquet(rows: int, features: int) -> Iterator[tuple[Path, int]]:
    """A folder of shards, and the bytes of its table in memory."""
    with tempfile.TemporaryDirectory() as folder:
        table = generators.mixed_table(rows, features)
        for number in range(SHARDS):
            pq.write_table(
                table[number * rows // SHARDS : (number + 1) * rows // SHARDS],
                Path(folder, f"part-{number}.parquet"),
            )
        size = table.nbytes
        del table
        yield Path(folder), size


def streaming(scale: Scale) -> Iterator[Row]:
    with _parquet(scale(1_000_000), 200) as (folder, size):
        limit = size // 4
        name = f"{size / 1e6:,.0f} MB of Parquet under a limit of a quarter of that"
        added = processes.scoring_memory(folder, "y", memory_limit=limit).added
        yield Row(f"Memory added: {name}", added, "the limit", limit, AtMost(1.25), in_bytes=True)
        work = ours.warm(name, partial(ours.scores, folder, "y", memory_limit=limit), AtMost(1.3))
        whole = Rival(
            "reading it whole", lambda: ours.scores(pq.read_table(folder), "y"), agreement.same_scores
        )
        yield from race([work], whole)


def workers(scale: Scale) -> Iterator[Row]:
    from distributed import Client

    from gpu_mifs.cli.cluster import local_cluster

    with (
        _parquet(scale(1_000_000), 200) as (folder, _),
        local_cluster(1, 1) as one,
        local_cluster(2, 1) as two,
        Client(one, set_as_default=False) as alone,
        Client(two, set_as_default=False) as pair,
    ):
        run = partial(ours.scores, folder, "y", permutations=800)
        for client in alone, pair:
            run(client=client, permutations=2)
        work = Work(
            "800 permutations of a mixed table on two workers", partial(run, client=pair), Faster(1.6)
        )
        yield from race([work], Rival("one worker", partial(run, client=alone), agreement.same_scores))


def _repeated(
    name: str, copies: int, shard: Path, y: np.ndarray, wanted: np.ndarray, **options: object
) -> Row:
    """Copies of a shard score as the shard does, which gives an independent value at any size."""
    scores, seconds = timed(partial(ours.scores, [shard] * copies, np.tile(y, copies), **options))
    agreement.same_scores(scores, wanted)
    return Row(name, seconds, note="equal to one shard's scores")


def cells(scale: Scale) -> Iterator[Row]:
    X, y = generators.codes(scale(100_000), 1000)
    with tempfile.TemporaryDirectory() as folder:
        np.save(shard := Path(folder, "codes.npy"), X)
        wanted, name = ours.scores(X, y, backend="numpy"), f"{22 * X.size:,} cells from .npy shards"
        yield _repeated(f"{name}, whole", 22, shard, y, wanted)
        yield _repeated(f"{name}, under 1 GB", 22, shard, y, wanted, memory_limit="1GB")


def non_zeros(scale: Scale) -> Iterator[Row]:
    X, y = generators.words(scale(100_000), scale(50_000))
    copies = 2**31 // 9_500_000
    with tempfile.TemporaryDirectory() as folder:
        sparse.save_npz(shard := Path(folder, "words.npz"), X.astype(np.uint8), compressed=False)
        name = f"{copies * X.nnz:,} non-zeros from .npz shards"
        yield _repeated(name, copies, shard, y, scipy_words.scores(X, y), bins="presence")


CASES = {"streaming": streaming, "workers": workers, "cells": cells, "non-zeros": non_zeros}
