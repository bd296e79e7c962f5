"""Keeps one broken TLS connection from closing the others. Dask's processes load this with `--preload`.

Python leaves the error of a dead peer in OpenSSL's queue for the thread, where the next read of a healthy
connection finds it (python/cpython issue 148594). One lost worker would then take the whole cluster with it.
"""

import ssl
from contextlib import suppress

from tornado.iostream import IOStream, SSLIOStream


def dask_setup(server: object = None) -> None:
    """Makes every TLS stream of this process empty the queue when it closes, as it does after any error."""
    SSLIOStream.close_fd = _close_and_forget_errors  # type: ignore[method-assign]


def _close_and_forget_errors(self: IOStream) -> None:
    IOStream.close_fd(self)
    with suppress(ssl.SSLError):  # Python empties the queue when it refuses a setting
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no such cipher")
