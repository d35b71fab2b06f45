"""A TCP relay on loopback that can go silent, as a network does when it is partitioned."""

import socket
import threading
from contextlib import suppress


class Relay:
    """While `open` is clear, connections are accepted, and nothing passes either way."""

    def __init__(self, port, upstream):
        host, _, upstream_port = upstream.rpartition(":")
        self._port, self._upstream = port, (host, int(upstream_port))
        self.open = threading.Event()
        self.open.set()

    def __enter__(self):
        self._listener = socket.create_server(("127.0.0.1", self._port))
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _shut(self._listener)
        self._listener.close()
        self.open.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near):
        self.open.wait()
        with near, suppress(OSError), socket.create_connection(self._upstream) as far:
            back = threading.Thread(target=self._copy, args=[far, near], daemon=True)
            back.start()
            self._copy(near, far)
            back.join()

    def _copy(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self.open.wait()
                sink.sendall(data)
        self.open.wait()
        _shut(sink)


def _shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
