"""Tokens for SASL OAUTHBEARER, from a function of the user's, in each client library's terms."""

import asyncio
import pkgutil
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from handrail.errors import HandrailError

# For a token that comes with no expiry. librdkafka asks again when 80% of this has passed.
_ASSUMED_SECONDS = 60
# No token lasts until the year 5000, so a larger number is in milliseconds, as AWS gives it.
_LARGEST_UNIX_SECONDS = 10**11
# A provider that is slower than a connection's time-out must still get to finish.
_FRESH_SECONDS = 10


class TokenUnavailable(HandrailError):
    """The provider failed, perhaps only for now."""


class BearerToken(NamedTuple):
    text: str
    expires_at_seconds: float
    extensions: Mapping[str, str]


class TokenSource(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, provider: str | Callable[[], Any]) -> None:
        self._provider = _imported(provider) if isinstance(provider, str) else provider
        self._latest = BearerToken("", 0, {})
        self._fresh_until_seconds = 0.0

    def fetch(self) -> BearerToken:
        """Blocks while the provider runs."""
        if time.time() >= self._fresh_until_seconds:
            try:
                given = self._provider()
            except Exception as error:
                # Its message may quote a secret.
                name = type(error).__name__
                raise TokenUnavailable(f"Kafka's token provider raised {name}") from None
            self._latest, now = _checked(given), time.time()
            left = self._latest.expires_at_seconds - now
            self._fresh_until_seconds = now + min(_FRESH_SECONDS, left / 2)
        return self._latest

    def for_librdkafka(self, _: str | None) -> tuple[str, float, str, dict[str, str]]:
        text, expires_at_seconds, extensions = self.fetch()
        # The principal is only for librdkafka's logs.
        return text, expires_at_seconds, "handrail", dict(extensions)

    async def token(self) -> str:
        try:
            return (await asyncio.to_thread(self.fetch)).text
        except HandrailError as error:
            # aiokafka tries again after this error, and stops for good after any other.
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> Mapping[str, str]:
        return self._latest.extensions


def _imported(name: str) -> Callable[[], Any]:
    try:
        provider: Callable[[], Any] = pkgutil.resolve_name(name.strip())
    except (ImportError, AttributeError, ValueError) as error:
        raise HandrailError(
            "HANDRAIL_KAFKA_TOKEN_PROVIDER must be MODULE:FUNCTION, with the module installed or "
            f"on PYTHONPATH ({type(error).__name__})"
        ) from None
    if not callable(provider):
        raise HandrailError(f"Kafka's token provider {name} is not a function")
    return provider


def _checked(given: object) -> BearerToken:
    match given:
        case str(text):
            token = BearerToken(text, time.time() + _ASSUMED_SECONDS, {})
        case (str(text), int() | float() as expiry):
            token = BearerToken(text, expiry, {})
        case (str(text), int() | float() as expiry, dict(extensions)):
            token = BearerToken(text, expiry, extensions)
        case _:
            raise HandrailError(
                "Kafka's token provider must return the token, (token, expiry) or "
                "(token, expiry, extensions), with the expiry as a Unix time"
            )
    scale = 1000 if token.expires_at_seconds > _LARGEST_UNIX_SECONDS else 1
    # A token that was read from a file ends with the file's line break.
    token = BearerToken(token.text.strip(), token.expires_at_seconds / scale, token.extensions)
    if not token.text or token.expires_at_seconds <= time.time():
        raise TokenUnavailable("Kafka's token provider gave a token that is empty or has expired")
    return token
