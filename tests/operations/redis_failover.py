"""A Redis primary and its replica, behind one address or three sentinels, that can change places.

with BehindOneAddress() as redis:    # or WithSentinels()
    start_workers(redis.url)
    redis.fail_over()                # may be repeated; kill=True kills the primary first
"""

import socket
import threading
import time
from contextlib import ExitStack, suppress

import redis

from handrail.runtime.embedded.process_reaper import ChildProcess, ProcessReaper
from handrail.runtime.embedded.redis_server import RedisServer, free_port

SERVICE = "handrail"


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(redis.ConnectionError, redis.TimeoutError):
            if found := condition():
                return found
        assert time.monotonic() < deadline, "Redis did not get there in time"
        time.sleep(0.05)


def port_of(server):
    return redis.connection.parse_url(server.url)["port"]


def command(server, *words):
    with redis.Redis.from_url(server.url, decode_responses=True, socket_timeout=10) as client:
        return client.execute_command(*words)


class _Pair:
    def __enter__(self):
        with ExitStack() as self._resources:
            self.primary, self.replica = (
                self._resources.enter_context(RedisServer()) for _ in "ab"
            )
            self._follow()
            self._start()
            self._resources = self._resources.pop_all()
        return self

    def __exit__(self, *_):
        self._resources.close()

    def _follow(self):
        command(self.primary, "CONFIG", "SET", "repl-diskless-sync-delay", 0)
        command(self.replica, "REPLICAOF", "127.0.0.1", port_of(self.primary))
        wait_for(lambda: command(self.replica, "INFO").get("master_link_status") == "up")


class BehindOneAddress(_Pair):
    """As with DNS or a virtual IP, a failover moves new connections and leaves the open ones."""

    def _start(self):
        listener = self._resources.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._resources.callback(_shut, listener)
        self.url = f"redis://127.0.0.1:{listener.getsockname()[1]}/0"
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def fail_over(self, *, kill=False, demote=True):
        """With `demote=False` the old primary goes on taking writes, as after a partition."""
        if kill:
            self.primary.kill()
        command(self.replica, "REPLICAOF", "NO", "ONE")
        self.primary, self.replica = self.replica, self.primary
        if kill:
            self.replica.start()
        if demote:
            self._follow()

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                near, _ = listener.accept()
                threading.Thread(target=self._relay, args=[near], daemon=True).start()

    def _relay(self, near):
        address = ("127.0.0.1", port_of(self.primary))
        with near, suppress(OSError), socket.create_connection(address) as far:
            back = threading.Thread(target=_copy, args=[far, near], daemon=True)
            back.start()
            _copy(near, far)
            back.join()


def _copy(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    _shut(sink)


def _shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class WithSentinels(_Pair):
    """Needs `redis-server` on PATH."""

    def _start(self):
        self.sentinels = [
            self._resources.enter_context(Sentinel(port_of(self.primary))) for _ in range(3)
        ]
        hosts = ",".join(f"127.0.0.1:{port_of(sentinel)}" for sentinel in self.sentinels)
        self.url = f"redis+sentinel://{hosts}/{SERVICE}/0"

    def fail_over(self, *, kill=False):
        """With `kill`, the sentinels elect a leader; otherwise one of them is told to act."""
        wait_for(lambda: all(sentinel.is_ready() for sentinel in self.sentinels))
        if kill:
            self.primary.kill()
        else:
            wait_for(self.sentinels[0].begin_failover)
        wanted = port_of(self.replica)
        wait_for(lambda: all(sentinel.primary_port() == wanted for sentinel in self.sentinels))
        self.primary, self.replica = self.replica, self.primary
        if kill:
            self.replica.start()
        self._follow()


class Sentinel:
    def __init__(self, primary_port, certificates=None):
        self._watched, self._certificates = primary_port, certificates

    def __enter__(self):
        with ExitStack() as self._resources:
            reaper, port = self._resources.enter_context(ProcessReaper()), free_port()
            settings = reaper.folder / "sentinel.conf"
            settings.write_text(
                f"bind 127.0.0.1\nport {port}\ndir {reaper.folder}\n"
                f"sentinel monitor {SERVICE} 127.0.0.1 {self._watched} 2\n"
                f"sentinel down-after-milliseconds {SERVICE} 2000\n"
                f"sentinel failover-timeout {SERVICE} 5000\n"
            )
            self.url = f"redis://127.0.0.1:{port}"
            program = ["redis-server", str(settings), "--sentinel"]
            if tls := self._certificates:
                program += ["--port", "0", "--tls-port", str(port), "--tls-auth-clients", "no"]
                program += ["--tls-cert-file", tls.server, "--tls-key-file", tls.server]
            self.process = ChildProcess(
                reaper, "Sentinel", program, is_ready=lambda log: "+monitor" in log
            )
            self.process.start()
            self.process.wait_ready()
            self._resources = self._resources.pop_all()
        return self

    def __exit__(self, *_):
        self._resources.close()

    def primary_port(self):
        return command(self, "SENTINEL MASTER", SERVICE)["port"]

    def is_ready(self):
        """Whether it knows the other sentinels, and a replica that it could promote."""
        others = command(self, "SENTINEL MASTER", SERVICE)["num-other-sentinels"]
        replicas = command(self, "SENTINEL SLAVES", SERVICE)
        return others == 2 and any(each["master-link-status"] == "ok" for each in replicas)

    def begin_failover(self):
        with suppress(redis.ResponseError):
            return command(self, "SENTINEL FAILOVER", SERVICE)
