"""Computes Dask collections once, and keeps their chunks on the workers.

A collection may come out in another row order each time it is computed, as after a shuffle or a sort with
ties. Blocks of columns and a target that were each computed apart would then not line up.
"""

from operator import itemgetter
from typing import Any
from uuid import uuid4

import numpy as np
from dask.base import tokenize

from gpu_mifs.errors import BackendError
from gpu_mifs.inputs.containers import library_of


def computed_once(client: Any, *inputs: Any) -> list[Any]:
    """Returns the inputs, with each Dask collection among them as one of finished chunks."""
    collections = [own for own in inputs if library_of(own) == "dask"]
    # Optimizing two collections would give each its own copy of the steps that they share.
    grids = [np.array(own.to_delayed(optimize_graph=len(collections) == 1), object) for own in collections]
    chunks = client.compute([chunk for grid in grids for chunk in grid.flat], optimize_graph=False)
    marked = client.map(_with_digest, chunks, pure=False)
    digests = client.gather(client.map(itemgetter(0), marked, pure=False))
    held = iter(client.map(_unchanged, marked, digests, pure=False))
    finished = (
        _collection_like(own, {index: next(held) for index in np.ndindex(grid.shape)})
        for own, grid in zip(collections, grids, strict=True)
    )
    return [next(finished) if library_of(own) == "dask" else own for own in inputs]


def _with_digest(chunk: Any) -> tuple[str, Any]:
    return tokenize(chunk), chunk


def _unchanged(marked: tuple[str, Any], first_digest: str) -> Any:
    """Returns the chunk, unless Dask has had to compute it again and it has come out differently."""
    digest, chunk = marked
    if digest != first_digest:
        raise BackendError(
            "a worker was lost, and its rows came out differently when Dask computed them again; "
            "run the job again, or write X to Parquet first"
        )
    return chunk


def _collection_like(collection: Any, futures: dict[tuple[int, ...], Any]) -> Any:
    """A Dask array or frame with the shape of `collection`, from a future for each chunk's index."""
    if not hasattr(collection, "divisions"):
        name = f"computed-{uuid4().hex}"
        graph = {(name, *index): future for index, future in futures.items()}
        return type(collection)(graph, name, collection.chunks, meta=collection._meta)
    from dask import dataframe

    return dataframe.from_delayed(list(futures.values()), collection._meta, verify_meta=False)
