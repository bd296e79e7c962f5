"""What the CUDA back end asks of a GPU: its memory, and no other GPU than the current one."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs import api, backends
from gpu_mifs._helpers import threads
from gpu_mifs._helpers.threads import parallel_map
from gpu_mifs.backends.cuda.backend import CudaBackend
from gpu_mifs.counting.layouts import Compressed
from gpu_mifs.execution import group_tasks, placement
from tests import split_data
from tests.split_data import assert_same


@pytest.fixture
def limited(cuda, monkeypatch):
    """Runs the test on a memory pool of its own, and gives a function that sets that pool's limit."""
    pool = cuda.xp.cuda.MemoryPool()
    monkeypatch.setattr(cuda.xp, "get_default_memory_pool", lambda: pool)
    before = cuda.xp.cuda.get_allocator()
    cuda.xp.cuda.set_allocator(pool.malloc)
    yield lambda size: pool.set_limit(size=size)
    cuda.xp.cuda.set_allocator(before)


@pytest.mark.parametrize("dense", [True, False])
def test_running_out_of_gpu_memory_shrinks_the_block(cuda, limited, dense, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "gpu_mifs")
    X, y = split_data.words()
    X = np.tile(X.toarray(), 12) if dense else sparse.hstack([X] * 4, format="csr")
    wanted = gm.select(X, y, k=3, backend="numpy")
    # Another process takes the memory just after it was seen to be free.
    monkeypatch.setattr(type(cuda), "free_bytes", lambda self: 2**24)
    limited(500_000)
    assert_same(gm.select(X, y, k=3, backend=cuda), wanted)
    assert "out of GPU memory" in caplog.text
    limited(1)
    with pytest.raises(gm.BackendError, match="no room for even one column"):
        gm.score(X, y, backend=cuda)


def failing_once(monkeypatch, fail):
    """Makes the first packing of a job call `fail`. Returns a list that gets an item for each packing."""
    calls, pack = [], placement.pack_source

    def packing(*arguments, **options):
        calls.append(None)
        return fail() if len(calls) == 1 else pack(*arguments, **options)

    for module in placement, group_tasks:
        monkeypatch.setattr(module, "pack_source", packing)
    return calls


@pytest.mark.parametrize("where", ["a sort's workspace", "the runtime"])
def test_each_way_of_running_out_is_retried(cuda, limited, where, monkeypatch):
    def sort_with_no_room():
        values = cuda.xp.zeros(2**18)
        limited(values.nbytes + 1024)
        try:
            with pytest.raises(MemoryError) as caught:
                values.sort()
        finally:
            limited(0)
        assert caught.type is MemoryError
        raise caught.value

    fail = sort_with_no_room if where == "a sort's workspace" else lambda: cuda.xp.cuda.runtime.malloc(2**50)
    X, y = split_data.words()
    wanted = gm.score(X, y, backend="numpy")
    calls = failing_once(monkeypatch, fail)
    assert_same(gm.score(X, y, backend=cuda), wanted)
    assert len(calls) == 2


def test_the_hosts_lack_of_memory_is_not_retried(monkeypatch):
    calls = failing_once(monkeypatch, lambda: np.empty(2**62, np.uint8))
    with pytest.raises(MemoryError):
        api.score([[0], [1]], [0, 1])
    assert len(calls) == 1


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_transposing_keeps_to_its_budget(cuda, index_type):
    class Peak(cuda.xp.cuda.MemoryHook):
        name, used, most = "peak", 0, 0

        def malloc_postprocess(self, mem_size, **_):
            self.used += mem_size
            self.most = max(self.most, self.used)

        def free_postprocess(self, mem_size, **_):
            self.used -= mem_size

    host = sparse.random_array((2000, 500), density=0.2, format="csr", rng=0)
    arrays = host.indptr.astype(np.int64), host.indices.astype(index_type), host.data
    matrix = Compressed(*map(cuda.upload, arrays))
    with Peak() as peak:
        by_column = cuda.transpose(matrix, host.shape[1])
    assert (sparse.csc_array(tuple(own.get() for own in by_column[::-1]), host.shape) != host).nnz == 0
    assert 12 < peak.most / host.nnz <= cuda.transposing_bytes - 4  # the codes take up to 4


def test_helper_threads_never_switch_to_another_gpu(cuda, monkeypatch):
    xp = cuda.xp
    if xp.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("there is only one GPU")
    both_working = threading.Barrier(2, timeout=60)

    def where(item):
        both_working.wait()
        return xp.zeros(1).device.id

    with xp.cuda.Device(1), ThreadPoolExecutor(1) as one_helper:
        monkeypatch.setattr(threads, "_pool", lambda: one_helper)
        assert CudaBackend(xp).map(where, range(2)) == [1, 1]
        # Had the helper gone back to device 0, it would have opened a context there.
        assert parallel_map(where, range(2), 2) == [1, 1]


def test_data_on_another_gpu_is_refused(cuda):
    if cuda.xp.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("there is only one GPU")
    with cuda.xp.cuda.Device(1):
        X = cuda.xp.zeros((16, 2), np.uint8)
        assert gm.score(X, np.arange(16) % 2).backend == backends.load("cuda").name
    with pytest.raises(gm.BackendError, match="the data is on GPU 1"):
        gm.score(X, np.arange(16) % 2)
