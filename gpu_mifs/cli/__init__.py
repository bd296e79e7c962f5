"""The command `gpu-mifs`."""

import atexit
import errno
import gc
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from gpu_mifs._helpers.progress import log
from gpu_mifs.cli.arguments import parser
from gpu_mifs.cli.messages import notice, say
from gpu_mifs.errors import MifsError, MifsWarning

REFUSED, INTERRUPTED, PIPE_CLOSED = 2, 130, 141
_MODULES = {
    "score": "commands",
    "select": "commands",
    "pairs": "commands",
}


def main(argv: Sequence[str] | None = None) -> int:
    # A batch system or a closed terminal ends a job this way, and half-written files are then removed too.
    for stop in signal.Signals if argv is None else ():
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(
                stop, lambda number, _: sys.exit(f"gpu-mifs: stopped by {signal.Signals(number).name}")
            )
    if argv is None:  # the last search for garbage would take a seventh of a small job's time
        atexit.register(gc.freeze)
    with warnings.catch_warnings():
        warnings.simplefilter("always", MifsWarning)
        warnings.showwarning = notice
        return _run(argv)


def _run(argv: Sequence[str] | None) -> int:
    try:
        arguments = vars(parser().parse_args(argv))
        command = arguments.pop("command")
        if arguments.pop("verbose", False):
            _log_progress()
        if sys.stdout is None:
            if not arguments.get("outputs"):
                return _refuse("standard output is closed; open it, or write to a file with -o")
            sys.stdout = io.StringIO()
        if hasattr(sys.stdout, "reconfigure"):  # a pipe carries UTF-8 whatever the locale
            sys.stdout.reconfigure(
                errors="backslashreplace", encoding=None if sys.stdout.isatty() else "utf-8"
            )
        run = getattr(import_module(f"gpu_mifs.cli.{_MODULES.get(command, command)}"), command)
        if arguments.keys() & {"scheduler", "workers"}:
            from gpu_mifs.cli.cluster import connected

            with connected(
                arguments.pop("scheduler", None), arguments.pop("workers", None), arguments
            ) as client:
                status = run(client=client, **arguments)
        else:
            status = run(**arguments)
        sys.stdout.flush()
    except MifsError as error:
        return _refuse(str(error))
    except MemoryError as error:
        return _refuse(f"out of memory ({error or 'no size given'}); set --memory-limit to work in parts")
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        if not isinstance(error, BrokenPipeError) and error.errno != errno.ENOSPC:
            return _refuse(str(error))
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit
        return (
            PIPE_CLOSED
            if isinstance(error, BrokenPipeError)
            else _refuse(f"cannot write the output: {error.strerror}")
        )
    return status or 0


def _log_progress() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S"))
    log.handlers = [handler]
    log.setLevel(logging.INFO)


def _refuse(message: str) -> int:
    say(message)
    return REFUSED
