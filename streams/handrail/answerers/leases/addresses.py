"""A Redis URL, and the two ways to learn which server is the primary now."""

import asyncio
from collections import Counter
from typing import Any, Protocol
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, ConnectionError, RedisError

from handrail.errors import HandrailError

TIMEOUT_SECONDS = 3
_CONNECTIONS = 16
_SENTINEL_PORT = 26379

Options = dict[str, Any]
"""redis-py's arguments for a connection."""


class RedisFailed(HandrailError):
    """Redis could not be reached, or refused a command."""


class Locator(Protocol):
    address: str
    """For messages. It holds no password."""
    options: Options
    """How to reach the primary that was last located."""

    async def locate(self) -> str:
        """A name for the present primary, which differs from that of the one before."""

    async def aclose(self) -> None: ...


def locator_for(url: str) -> Locator:
    url = url.strip()
    try:
        parts = urlsplit(url)
        if "@" in parts.path + parts.fragment + parts.query.partition("=")[0]:
            raise ValueError
        return _Sentinels(url) if parts.scheme.endswith("+sentinel") else _OneAddress(url)
    except (ValueError, TypeError, RedisError):
        # The library's message could quote a part of the password.
        raise HandrailError(
            "the Redis URL must look like redis://[USER:PASSWORD@]HOST:PORT/0 or "
            "redis+sentinel://[USER:PASSWORD@]HOST:PORT,HOST:PORT,HOST:PORT/NAME/0, with rediss "
            "for TLS, and only options that redis-py knows; write each of / ? # @ in a password "
            "as its %XX escape"
        ) from None


def client_for(options: Options) -> Redis:
    defaults: Options = {
        "max_connections": _CONNECTIONS,
        "timeout": TIMEOUT_SECONDS,
        "socket_connect_timeout": TIMEOUT_SECONDS,
        "socket_timeout": TIMEOUT_SECONDS,
        # One more try replaces a pooled connection that a restart has closed.
        "retry": Retry(NoBackoff(), 1, (ConnectionError,)),
        "protocol": 2,
        "decode_responses": True,
    }
    pool = BlockingConnectionPool(**defaults | options)
    # The options are not looked at until a connection is made.
    pool.make_connection()  # type: ignore[no-untyped-call]
    return Redis.from_pool(pool)


class _OneAddress:
    """A proxy, a virtual IP or DNS may lead new connections elsewhere, and leave old ones be."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.address = parts.netloc.rpartition("@")[2] or parts.path
        self.options: Options = dict(parse_url(url))
        self._probe = client_for(self.options)

    async def locate(self) -> str:
        try:
            return str((await self._probe.info("server")).get("run_id"))
        finally:
            await self._probe.connection_pool.disconnect()

    async def aclose(self) -> None:
        await self._probe.aclose()


class _Sentinels:
    """Believes only a majority. Any two majorities share a sentinel, so once one worker has been
    told of a new primary, no other can be told of the old one. redis-py's own Sentinel client takes
    the first answer, which may come from a sentinel that is cut off with the old primary."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        account, at, hosts = parts.netloc.rpartition("@")
        service, _, database = parts.path.strip("/").partition("/")
        query = dict(parse_qsl(parts.query))
        login = {name: query.pop(f"sentinel_{name}", None) for name in ("username", "password")}
        scheme = parts.scheme.removesuffix("+sentinel")
        places = dict.fromkeys(_host_and_port(host) for host in hosts.split(","))
        if not service or scheme not in ("redis", "rediss") or not (database or "0").isdigit():
            raise ValueError
        self.address = f"{hosts}/{service}"
        self.options: Options = dict(
            parse_url(f"{scheme}://{account}{at}primary/{database}?{urlencode(query)}")
        )
        self._service = unquote(service)
        self._sentinels = [
            client_for(self.options | login | {"host": host, "port": port, "db": 0})
            for host, port in places
        ]

    async def locate(self) -> str:
        questions = [asyncio.create_task(self._ask(sentinel)) for sentinel in self._sentinels]
        majority = len(questions) // 2 + 1
        votes: Counter[tuple[str, int]] = Counter()
        cause = "they name different servers"
        try:
            for next_answer in asyncio.as_completed(questions):
                answer = await next_answer
                if isinstance(answer, str):
                    cause = answer
                    continue
                votes[answer] += 1
                if votes[answer] == majority:
                    host, port = answer
                    self.options |= {"host": host, "port": port}
                    return f"{host}:{port}"
        finally:
            for question in questions:
                question.cancel()
        raise RedisFailed(f"no majority of the sentinels {self.address} names a primary: {cause}")

    async def aclose(self) -> None:
        for sentinel in self._sentinels:
            await sentinel.aclose()

    async def _ask(self, sentinel: Any) -> tuple[str, int] | str:
        """The primary's host and port, or why this sentinel does not give them."""
        try:
            found = await sentinel.execute_command(
                "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service
            )
        except AuthenticationError:
            return "a sentinel refused sentinel_username or sentinel_password, or wants them"
        except (RedisError, OSError) as error:
            return str(error) or f"no answer within {TIMEOUT_SECONDS} s"
        return (found[0], int(found[1])) if found else "a sentinel knows no primary of that name"


def _host_and_port(text: str) -> tuple[str, int]:
    parts = urlsplit(f"//{text.strip()}")
    if not parts.hostname:
        raise ValueError
    return parts.hostname, parts.port or _SENTINEL_PORT
