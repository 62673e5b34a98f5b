"""The service's entry point, which may change settings of the whole process."""

import ctypes
import gc
import platform
import signal
import socket
from collections.abc import Callable

import uvicorn
from starlette.formparsers import MultiPartParser

from veinray.errors import VeinrayError
from veinray.gallery.api import Gallery
from veinray.io import files
from veinray.limits import MAX_UPLOAD_BYTES
from veinray.service.access import Tokens
from veinray.service.app import create_app

_M_ARENA_MAX = -8  # of glibc's mallopt


def serve(gallery: Gallery, tokens: Tokens, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM, which let running requests finish. `announce` gets the URL once searches are ready."""
    _configure_process()
    gallery.warm_up()
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise VeinrayError(f"cannot listen on {host}, port {port}: {files.reason(error)}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        create_app(gallery, tokens), log_level="warning", server_header=False, timeout_graceful_shutdown=60
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again when it is done
        signal.signal(number, server.handle_exit)
    announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    server.run([listener])


def _configure_process() -> None:
    MultiPartParser.spool_max_size = MAX_UPLOAD_BYTES  # so that no upload is written to disk
    # By default glibc gives each thread its own heap, and each heap would keep the memory that a refit freed.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    gc.set_threshold(700)  # Python's default, which the command line raises for short runs
