"""A connection that takes up a worker only once a whole request has come, however slowly it is sent."""

import io
import re
import select
import socket
import ssl
import time
from typing import TYPE_CHECKING, Any

from cheroot import server
from cheroot.makefile import MakeFile

if TYPE_CHECKING:
    from hivegate.web.server import Server

MAX_REQUEST_BYTES = 16_384
"""Of the headers, and of the body."""
PATIENCE_S = 10
"""For a request to begin, and then for it to be whole."""
_END_OF_HEADERS = re.compile(rb"\r?\n\r?\n")
_BODY_BYTES = re.compile(rb"\ncontent-length:\s*(\d{1,18})\s*\n", re.IGNORECASE)
_UNSTATED_LENGTH = re.compile(rb"\ntransfer-encoding:", re.IGNORECASE)
"""Browsers state the length of a form."""


def _whole_request_bytes(received: bytes) -> int:
    """The size of the first request, or 0 while it is unfinished. One that is too large goes on, to be refused."""
    if not (end := _END_OF_HEADERS.search(received)):
        return len(received) * (len(received) > MAX_REQUEST_BYTES)
    stated = _BODY_BYTES.search(received, 0, end.end())
    size = end.end() + (int(stated[1]) if stated and int(stated[1]) <= MAX_REQUEST_BYTES else 0)
    return size * (len(received) >= size)


class _Request(io.BytesIO):
    """In place of cheroot's reader of the socket."""

    has_successor = False

    def has_data(self) -> bool:
        """Cheroot asks this before it waits for the socket."""
        return self.has_successor


class Connection(server.HTTPConnection):
    """Cheroot's own TLS adapter shakes hands in the one thread that accepts; here that is part of the first read."""

    def __init__(self, owner: "Server", accepted: socket.socket, makefile: Any = MakeFile) -> None:
        if owner.tls:
            accepted = owner.tls.wrap_socket(accepted, server_side=True, do_handshake_on_connect=False)
        super().__init__(owner, accepted, makefile)
        self.rfile.close()
        self.rfile, self._received = _Request(), b""
        self.is_new, self.waiting_since_s = True, time.monotonic()

    def communicate(self) -> bool:
        """Returns whether to keep the connection."""
        self.rfile = _Request()
        if not self._receive():
            return False
        if not (size := _whole_request_bytes(self._received)):
            return time.monotonic() - self.waiting_since_s < PATIENCE_S
        poll = select.poll()
        poll.register(self.socket, select.POLLOUT)
        if not poll.poll(0):  # It has not read its earlier answers, so writing another would wait.
            return False
        request, self._received = self._received[:size], self._received[size:]
        if _UNSTATED_LENGTH.search(request):
            self.socket.sendall(b"HTTP/1.1 411 Length Required\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            return False
        self.rfile = _Request(request)
        self.waiting_since_s = float("inf")
        keep = bool(super().communicate())  # type: ignore[no-untyped-call]
        self.waiting_since_s, self.rfile.has_successor = time.monotonic(), bool(self._received)
        return keep

    def _receive(self) -> bool:
        """Take what has come, without waiting. Returns whether the client is still there."""
        self.socket.setblocking(False)
        try:
            while not _whole_request_bytes(self._received):
                if not (more := self.socket.recv(MAX_REQUEST_BYTES)):
                    return False
                if not self._received:
                    self.waiting_since_s = time.monotonic()
                self._received += more
        except (BlockingIOError, ssl.SSLWantReadError):
            pass
        except OSError:  # A browser that has not been told to trust the certificate hangs up in the handshake.
            return False
        self.socket.settimeout(PATIENCE_S)
        return True

    def hang_up(self) -> None:
        """From any thread. A worker then finds it ended, and closes it."""
        socket.socket.shutdown(self.socket, socket.SHUT_RDWR)
