"""A Redis client from a URL, and its failures in words that never hold the password."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, ConnectionError, RedisError

from handrail.errors import HandrailError

TIMEOUT_SECONDS = 3
_CONNECTIONS = 16


class RedisFailed(HandrailError):
    """Redis could not be reached, or refused a command."""


class Server:
    def __init__(self, url: str) -> None:
        url = url.strip()
        try:
            parts = urlsplit(url)
            if "@" in parts.path + parts.fragment + parts.query.partition("=")[0]:
                raise ValueError
            pool = BlockingConnectionPool.from_url(
                url,
                max_connections=_CONNECTIONS,
                timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                socket_timeout=TIMEOUT_SECONDS,
                # One more try replaces a pooled connection that a restart has closed.
                retry=Retry(NoBackoff(), 1, (ConnectionError,)),
                decode_responses=True,
                protocol=2,
            )
            # The URL's options are not looked at until a connection is made.
            pool.make_connection()  # type: ignore[no-untyped-call]
        except (ValueError, TypeError, RedisError):
            # The library's message could quote a part of the password.
            raise HandrailError(
                "the Redis URL must look like redis://[USER:PASSWORD@]HOST:PORT/0, or rediss:// "
                "for TLS, with only options that redis-py knows; write each of / ? # @ in a "
                "password as its %XX escape"
            ) from None
        self.client = Redis.from_pool(pool)
        self.address = parts.netloc.rpartition("@")[2] or parts.path
        self._bare = parts.scheme == "redis"

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except AuthenticationError:
            raise RedisFailed(
                f"Redis at {self.address} refused the user name or password, or wants one"
            ) from None
        except (RedisError, OSError) as error:
            cause = str(error) or f"no answer within {TIMEOUT_SECONDS} s"
            if self._bare and ("reset by peer" in cause or "closed by server" in cause):
                cause += " (if it wants TLS, the URL must begin rediss://)"
            raise RedisFailed(f"Redis at {self.address} failed: {cause}") from None
