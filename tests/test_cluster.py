"""On a real Dask cluster of separate processes, on loopback."""

import csv
import io
import json
import os
import pickle
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import psutil
import pyarrow.csv
import pytest
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs.cli import main
from gpu_mifs.selection import greedy
from tests import split_data
from tests.random_inputs import KINDS, random_case, row_cuts, written
from tests.split_data import EXPECTS_NOTES, assert_same
from tests.test_any_chunking import assert_same_answers, generator

dask, da, dd, distributed = map(pytest.importorskip, ["dask", "dask.array", "dask.dataframe", "distributed"])

pytestmark = [pytest.mark.xdist_group("cluster"), EXPECTS_NOTES]


@pytest.fixture(scope="module")
def client():
    from gpu_mifs.cli.cluster import local_cluster

    with local_cluster(2, threads=1) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def table_folder(tmp_path_factory):
    return split_data.write_table(tmp_path_factory.mktemp("table"), split_data.mixed_table())


@pytest.fixture(scope="module")
def word_folder(tmp_path_factory):
    return split_data.write_words(tmp_path_factory.mktemp("words"), *split_data.words(), ".svm")


@pytest.mark.parametrize(("limit", "methods"), [(None, ["mrmr", "cmi"]), ("400kB", ["classwise", "cmim"])])
def test_tables_and_sparse_shards_in_any_block_size(client, table_folder, word_folder, limit, methods):
    for data in (table_folder, "y"), (word_folder,):
        packed = gm.pack(*data, client=client, memory_limit=limit, backend="numpy")
        assert_same(gm.score(packed, permutations=3), gm.score(*data, permutations=3))
        for method in methods:
            assert_same(gm.select(packed, k=3, method=method), gm.select(*data, k=3, method=method))


@pytest.mark.parametrize("options", [{}, {"missing": "complete", "column_bins": {2: "width:3"}}], ids=str)
def test_one_pass_scores(client, table_folder, options, tmp_path):
    got = gm.score(table_folder, "y", client=client, **options)
    assert_same(got, gm.score(table_folder, "y", **options))
    assert got.backend in ("numba", "cuda")
    pyarrow.csv.write_csv(split_data.mixed_table(), path := tmp_path / "table.csv")
    assert_same(gm.score(path, "y", client=client, **options), gm.score(path, "y", **options))


def test_dask_collections(client):
    (X, y), run = split_data.words(), {"client": client, "backend": "numpy"}
    wanted, dense = gm.score(X, y), da.from_array(X.toarray(), chunks=(500, 7))
    assert_same(gm.score(dense, da.from_array(y, chunks=400), **run), gm.score(X.toarray(), y))
    assert_same(gm.score(dense.map_blocks(sparse.csr_matrix), y, **run), wanted)
    frame = split_data.mixed_table().drop_columns("when").to_pandas()
    assert_same(gm.select(dd.from_pandas(frame, npartitions=3), "y", k=4, **run), gm.select(frame, "y", k=4))
    texts = split_data.documents().to_pandas()
    got = gm.score(dd.from_pandas(texts, npartitions=3), "y", text="body", min_df=2, **run)
    assert_same(got, gm.score(texts, "y", text="body", min_df=2))


@pytest.mark.parametrize(("kind", "suffix"), KINDS[::2])
@pytest.mark.slow
def test_any_chunking_of_files(client, tmp_path, kind, suffix):
    case = random_case(kind, rng := generator(kind, suffix, "cluster"), suffix)
    data = written(case, suffix, tmp_path / "shards", rng)
    assert_same_answers(
        data, data, case.options, rng, client=client, memory_limit=4 * case.limit, backend="numpy"
    )


@pytest.mark.parametrize("kind", ["table", "text", "dense", "sparse"])
@pytest.mark.slow
def test_any_chunking_of_collections(client, kind):
    X, y, options, limit = random_case(kind, rng := generator(kind, "collection"))
    cuts = row_cuts(X.shape[0], rng)
    if kind in ("table", "text"):
        X = X.to_pandas(date_as_object=False)
        collection = dd.from_delayed([dask.delayed(X[rows]) for rows in cuts], X[:0])
    else:
        chunks = tuple(rows.stop - rows.start for rows in cuts), int(rng.integers(5, 50))
        collection = da.from_array(X.toarray() if kind == "sparse" else X, chunks)
        collection = collection.map_blocks(sparse.csr_matrix) if kind == "sparse" else collection
    assert_same_answers(
        (collection, y), (X, y), options, rng, client=client, memory_limit=4 * limit, backend="numpy"
    )


@pytest.mark.parametrize("call", [gm.score, partial(gm.select, k=3)], ids=["score", "select"])
def test_what_reaches_the_client_does_not_grow_with_the_non_zeros(client, tmp_path, monkeypatch, call):
    received, gather = [], client.gather

    def measured(*arguments, **options):
        results = gather(*arguments, **options)
        received[-1] += len(pickle.dumps(results))
        return results

    monkeypatch.setattr(client, "gather", measured)
    y = np.arange(4000) % 400
    for density in 0.02, 0.2:
        X = sparse.random_array((4000, 1000), density=density, format="csr", rng=0)
        for number in range(4):
            sparse.save_npz(
                tmp_path / f"{number}.npz", X[1000 * number : 1000 * (number + 1)], compressed=False
            )
        received.append(0)
        got = call(tmp_path, y, bins="presence", client=client, backend="numpy", memory_limit="100MB")
    assert_same(got, call(X, y, bins="presence"))
    assert 0 < received[1] < 1.2 * received[0] < X.nnz  # ten times the entries, and under a byte for each


REORDERINGS = {
    "sorted": lambda frame: frame.sort_values("ties"),
    "shuffled": lambda frame: frame.shuffle("ties"),
    "random": lambda frame: frame.map_partitions(lambda rows: rows.sample(frac=1)),
}


@pytest.fixture
def copies():
    """A Dask frame whose columns a to d are copies of `y`, which holds one bit."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(4000) % 2)
    frame = pd.DataFrame(dict.fromkeys("abcdy", y) | {"ties": rng.integers(0, 9, len(y))})
    return dd.from_pandas(frame.assign(words=np.where(y, "yes", "no")), npartitions=6)


@pytest.mark.parametrize("order", REORDERINGS)
@pytest.mark.parametrize("form", ["named", "series", "arrays", "documents"])
def test_rows_that_come_out_in_any_order_are_computed_once(client, copies, order, form):
    frame, run = REORDERINGS[order](copies), {"client": client, "backend": "numpy", "memory_limit": "200kB"}
    X, y, options = {
        "named": lambda: (frame, "y", {"drop": ["ties", "words"]}),
        "series": lambda: (frame[list("abcd")], frame.y, {}),
        "arrays": lambda: ((values := frame[list("abcdy")].to_dask_array())[:, :4], values[:, 4], {}),
        "documents": lambda: (frame[["words"]], frame.y, {"text": "words"}),
    }[form]()
    np.testing.assert_allclose(gm.score(X, y, measure="mi", **run, **options).values, 1)


@pytest.mark.parametrize("options", [{}, {"text": "words"}], ids=str)
def test_a_target_that_was_not_reordered_with_its_frame_is_refused(client, copies, options):
    with pytest.raises(gm.InputError, match="same index in different orders"):
        gm.score(REORDERINGS["random"](copies)[["a", "words"]], copies.y, client=client, **options)


@pytest.mark.parametrize("random", [False, True])
def test_lost_rows_are_computed_again_only_if_they_come_out_the_same(client, copies, random):
    from gpu_mifs.execution.computed_once import computed_once

    held, _ = computed_once(client, REORDERINGS["random"](copies) if random else copies, "y")
    before = client.compute(held).result()
    client.restart_workers(list(client.nthreads()))
    if random:
        with pytest.raises(gm.BackendError, match="came out differently"):
            client.compute(held).result()
    else:
        pd.testing.assert_frame_equal(client.compute(held).result(), before)


def test_a_dead_peer_closes_no_other_connection(client):
    """On the scheduler and on each worker, a write fails, and then a connection that is only idle is read."""

    async def idle_connection_survives(key):
        import asyncio
        import socket
        import ssl

        from tornado.iostream import SSLIOStream, StreamClosedError

        def connection():
            ours, theirs = socket.socketpair()
            ours = key.get_listen_args("scheduler")["ssl_context"].wrap_socket(ours, True, False)
            theirs = key.get_connection_args("client")["ssl_context"].wrap_socket(theirs, False, False)
            return SSLIOStream(ours), SSLIOStream(theirs)

        (bereft, dead), (idle, peer) = pairs = connection(), connection()
        await asyncio.gather(*(stream.wait_for_handshake() for pair in pairs for stream in pair))
        dead.close()
        written = bereft.write(b"anyone there?")
        try:
            idle.socket.recv(1)
        except OSError as error:
            return isinstance(written.exception(), StreamClosedError) and type(error) is ssl.SSLWantReadError
        finally:
            idle.close(), peer.close()

    key = distributed.Security.temporary()
    assert client.run_on_scheduler(idle_connection_survives, key)
    assert list(client.run(idle_connection_survives, key).values()) == [True, True]


def test_an_unnamed_column_that_starts_empty_is_kept(client, tmp_path):
    rows = [f"{number % 3},{number % 2},{number % 2 if number >= 3000 else ''}," for number in range(4000)]
    (path := tmp_path / "late.csv").write_text("\n".join(["x,y,,", *rows]))
    got = gm.score(path, "y", client=client, backend="numpy")
    assert len(got) == 2
    assert_same(got, gm.score(path, "y"))


@pytest.mark.parametrize("sharded", [False, True])
def test_a_worker_killed_in_the_middle_of_a_selection(
    client, table_folder, word_folder, sharded, monkeypatch
):
    data, killed = (word_folder,) if sharded else (table_folder, "y"), []
    wanted = gm.select(*data, k=6, method="jmim")

    def killing(steps, *_):
        for step in steps:
            if step == 3:
                busiest = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
                killed.append(client.run(lambda: psutil.Process().pid, workers=[busiest])[busiest])
                psutil.Process(killed[0]).kill()
            yield step

    monkeypatch.setattr(greedy, "track", killing)
    assert_same(gm.select(*data, k=6, method="jmim", client=client, backend="numpy"), wanted)
    client.wait_for_workers(2, timeout=120)
    assert killed and killed[0] not in client.run(lambda: psutil.Process().pid).values()


def test_a_worker_that_is_slow_to_come_back_is_not_given_up():
    from gpu_mifs.cli.cluster import local_cluster

    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}),  # any restart takes longer
        local_cluster(1, threads=1) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        psutil.Process(killed := client.submit(os.getpid).result()).kill()
        assert client.submit(os.getpid, pure=False).result(timeout=60) != killed


def test_weights_conditions_half_samples_and_supervised_bins(client, table_folder):
    frame, weights = split_data.mixed_table().to_pandas(), np.random.default_rng(0).random(split_data.ROWS)
    for call, options in [
        (gm.select, {"k": 3, "sample_weight": weights, "given": "flag", "resamples": 2}),
        (gm.score, {"given": "flag", "permutations": 3}),
        (gm.score, {"bins": "mdl", "sample_weight": "constant"}),
    ]:
        assert_same(
            call(table_folder, "y", client=client, backend="numpy", **options),
            call(table_folder, "y", **options),
        )
    collection, wanted = (
        dd.from_pandas(frame.assign(w=weights), 3),
        gm.score(frame, "y", sample_weight=weights),
    )
    for own in "w", collection["w"]:
        got = gm.score(
            collection if isinstance(own, str) else collection.drop(columns="w"),
            "y",
            sample_weight=own,
            client=client,
            backend="numpy",
        )
        split_data.assert_same_table(got.table, wanted.table)


def test_a_truncated_shard_is_named(client, tmp_path):
    X, y = split_data.words()
    shard = split_data.write_words(tmp_path, X, y, ".npz") / "part-2.npz"
    content = bytearray(shard.read_bytes())
    content[200:400] = bytes(200)  # its directory is whole, so only a worker finds the damage
    shard.write_bytes(content)
    with pytest.raises(gm.InputError, match=r"part-2\.npz"):
        gm.score(tmp_path, y, client=client)


def test_refusals(client):
    with pytest.raises(gm.InputError, match="files that the workers can read"):
        gm.score(np.eye(2), [0, 1], client=client)
    with pytest.raises(gm.InputError, match="pass client="):
        gm.score(da.eye(2), [0, 1])
    with pytest.raises(gm.OptionError, match="client must be"):
        gm.score(np.eye(2), [0, 1], client="tcp://127.0.0.1:1")


def test_our_clusters_listen_on_loopback_only(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(lambda: psutil.Process().pid).values())]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


def test_our_clusters_refuse_a_connection_without_their_key(client):
    async def ask(address, security):
        comm = await distributed.comm.connect(address, timeout=1, **security.get_connection_args("client"))
        await comm.close()

    for address in client.scheduler.address, next(iter(client.nthreads())):
        assert address.startswith("tls://")
        client.sync(ask, address, client.security)
        # It trusts the cluster, but has a key of its own.
        stranger = distributed.Security.temporary()
        stranger.tls_ca_file = client.security.tls_ca_file
        with pytest.raises(OSError, match=r"Timed out|[Cc]losed|ssl|SSL"):
            client.sync(ask, address, stranger)


def features_in(text):
    return [row["feature"] for row in csv.DictReader(io.StringIO(text))]


def test_the_command_on_a_running_scheduler(client, table_folder, tmp_path, capfd):
    (file := tmp_path / "scheduler.json").write_text(json.dumps({"address": client.scheduler.address}))
    cert, key = client.security.tls_client_cert, client.security.tls_client_key
    tls = {"ca-file": cert, "client.cert": cert, "client.key": key}
    for scheduler in str(file), client.scheduler.address:
        with dask.config.set({f"distributed.comm.tls.{name}": value for name, value in tls.items()}):
            assert main(["score", str(table_folder), "--target=y", "--scheduler", scheduler, "-k=4"]) == 0
        assert features_in(capfd.readouterr().out) == gm.score(table_folder, "y").keep(k=4).names


def test_the_command_with_workers_logs_plain_timestamped_lines(word_folder):
    flags = ["select", str(word_folder), "-k", "3", "--workers", "2", "--backend", "numpy", "--verbose"]
    done = subprocess.run(
        [sys.executable, "-m", "gpu_mifs", *flags], capture_output=True, text=True, check=True
    )
    assert features_in(done.stdout) == gm.select(word_folder, k=3).names
    assert "2 workers" in done.stderr
    assert re.fullmatch(r"(\d{4}-\d\d-\d\dT[\d:]{8} [ -~]+\n)+", done.stderr), done.stderr
