"""The HTTP server: cheroot, arranged so that a silent connection holds up nobody."""

import ctypes
import logging
import re
import socket
import ssl
from typing import Any
from wsgiref.types import WSGIApplication

from cheroot import server, wsgi
from cheroot.makefile import MakeFile

from hivegate.errors import InputError
from hivegate.web_address import WebAddress, joined

THREADS = 4
MAX_IDLE_CONNECTIONS = 200
MAX_REQUEST_BYTES = 16_384
"""Of the headers, and of the body."""
_PATIENCE_S = 10
_M_ARENA_MAX = -8
_log = logging.getLogger(__name__)


class _Connection(server.HTTPConnection):
    """Cheroot's own TLS adapter shakes hands in the one thread that accepts; this does it in a worker."""

    def __init__(self, owner: "Server", accepted: socket.socket, makefile: Any = MakeFile) -> None:
        self.is_new, self._awaits_handshake = True, bool(owner.tls)
        if owner.tls:
            accepted = owner.tls.wrap_socket(accepted, server_side=True, do_handshake_on_connect=False)
        super().__init__(owner, accepted, makefile)

    def communicate(self) -> bool:
        """Returns whether to keep the connection."""
        if not self._awaits_handshake:
            return bool(super().communicate())  # type: ignore[no-untyped-call]
        self._awaits_handshake = False
        try:
            self.socket.do_handshake()
        except OSError:  # A browser that has not been told to trust the certificate hangs up here.
            return False
        return True


class Server(wsgi.Server):
    ConnectionClass = _Connection
    max_request_header_size = max_request_body_size = MAX_REQUEST_BYTES
    keep_alive_conn_limit = MAX_IDLE_CONNECTIONS

    def __init__(self, app: WSGIApplication, address: WebAddress, tls: ssl.SSLContext | None) -> None:
        """It listens at once, and answers from `serve` until `stop`."""
        super().__init__(
            (address.host, address.port), app, THREADS, "hivegate", request_queue_size=64, timeout=_PATIENCE_S
        )
        self.tls = tls
        # By default glibc keeps a heap for each thread, and each would grow to the size of the largest page.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
        try:
            self.prepare()
        except OSError as error:
            cause = re.search(r"\[Errno -?\d+\] ([^)]*)", str(error))
            raise InputError(
                f"the page cannot listen on {joined(address.host, address.port)}: {cause[1] if cause else error}; "
                "give another --port, or change web.listen"
            ) from None

    def process_conn(self, connection: _Connection) -> None:
        """Browsers open connections that they may never use, so a new one waits for a worker until it speaks."""
        if not connection.is_new:
            super().process_conn(connection)
        elif self.can_add_keepalive_connection:
            connection.is_new = False
            self.put_conn(connection)
        else:
            connection.close()

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        """Below an error, it is only a client that has gone away."""
        if level >= logging.ERROR:
            _log.error("%s", msg, exc_info=traceback)
