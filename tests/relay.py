"""A relay on loopback that keeps every byte, each way of each connection apart."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target_port):
        self._server, self._target_port, self.streams = socket.create_server(("127.0.0.1", 0)), target_port, []
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def bytes(self):
        return sum(map(len, self.streams))

    def _accept(self):
        while True:
            near = self._server.accept()[0]
            try:
                ends = near, socket.create_connection(("127.0.0.1", self._target_port))
            except OSError:
                near.close()
                continue
            for end in ends:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for pair in (ends, ends[::-1]):
                threading.Thread(target=self._pass, args=pair, daemon=True).start()

    def _pass(self, source, target):
        self.streams.append(stream := bytearray())
        with suppress(OSError), target:
            while data := source.recv(1 << 18):
                stream += data
                target.sendall(data)
