"""The Dask cluster behind `--scheduler` and `--workers`."""

import logging
import os
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from gpu_mifs import backends
from gpu_mifs._helpers.threads import MAX_THREADS, usable_cpus
from gpu_mifs.errors import BackendError, OptionError, one_line
from gpu_mifs.options import whole_number

try:
    import dask.config
    import distributed

    from gpu_mifs.execution import tls
except ImportError as error:
    raise OptionError("a cluster needs Dask; install gpu_mifs with the extra cluster") from error

CONNECT_SECONDS = 30


@contextmanager
def connected(scheduler: str | None, workers: int | None, arguments: Mapping[str, Any]) -> Iterator[Any]:
    with ExitStack() as stack:
        if scheduler is not None:
            client = stack.enter_context(_client(scheduler))
        else:
            count = whole_number("--workers", workers, 1, MAX_THREADS)
            # The workers inherit this, so Ctrl-C reaches only the command, which then closes them.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            try:
                cluster = stack.enter_context(local_cluster(count, arguments.get("threads")))
            finally:
                signal.signal(signal.SIGINT, handler)
            client = stack.enter_context(distributed.Client(cluster))
            client.wait_for_workers(count, CONNECT_SECONDS)  # the job is divided among those that have joined
            if arguments.get("backend", "auto") in ("auto", "cuda") and (devices := _visible_gpus()):
                client.register_plugin(_OwnGpu(devices))
        try:
            yield client
        except KeyboardInterrupt:
            logging.disable()  # Dask would report each task that closing it cuts short
            raise
        except (distributed.comm.CommClosedError, distributed.client.FutureCancelledError) as error:
            raise BackendError(f"the cluster was lost ({one_line(error)}); run the job again") from error


@contextmanager
def local_cluster(workers: int, threads: int | None = None) -> Iterator[Any]:
    """Starts workers on loopback. Dask runs any code that it is sent, so a connection needs the job's key."""
    try:
        key = distributed.Security.temporary()
    except ImportError as error:
        raise OptionError("--workers needs cryptography; install gpu_mifs with the extra cluster") from error
    tls.dask_setup()
    with (
        # Dask drops a worker that is still down after 15 s, and a job with none left waits for ever.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "52 weeks"}),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1 if threads else max(1, usable_cpus() // workers),
            host="127.0.0.1",
            security=key,
            preload=[tls.__name__],
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.ERROR,
        ) as cluster,
    ):
        yield cluster


def _client(scheduler: str) -> Any:
    tls.dask_setup()
    is_file = "://" not in scheduler and (Path(scheduler).exists() or ":" not in scheduler)
    deadline = time.monotonic() + CONNECT_SECONDS
    while is_file and not Path(scheduler).is_file():  # a scheduler that is starting writes it late
        if time.monotonic() > deadline:
            raise OptionError(
                f"the scheduler file {scheduler} does not exist; give its path, or tcp://HOST:PORT"
            )
        time.sleep(0.2)
    try:
        return distributed.Client(
            **{"scheduler_file" if is_file else "address": scheduler}, timeout=CONNECT_SECONDS
        )
    except (OSError, ValueError, KeyError) as error:
        raise BackendError(f"cannot reach the scheduler {scheduler} ({error}); check that it runs") from error


def _visible_gpus() -> list[str]:
    if (gpu := backends.gpu_if_usable()) is None:
        return []
    count = gpu.xp.cuda.runtime.getDeviceCount()
    return os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")


class _OwnGpu(distributed.WorkerPlugin):
    """Shows each worker one GPU, also when it is restarted."""

    def __init__(self, devices: list[str]) -> None:
        self.devices = devices

    def setup(self, worker: Any) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = self.devices[int(worker.name) % len(self.devices)]
