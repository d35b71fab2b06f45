"""A Confluent schema registry: registering the event schemas, and learning what an ID means."""

import asyncio
import json
import logging
import time
from collections.abc import Iterator
from typing import Any, TypeVar

import httpx
from fastavro.schema import to_parsing_canonical_form

from handrail.errors import HandrailError
from handrail.kafka.topics import Topics
from handrail.ledger.avro import FOLDER
from handrail.ledger.intake import event_schemas

__all__ = ["Registry", "RegistryFailed", "Resolver", "subjects"]

T = TypeVar("T")

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_SCHEMA_NOT_FOUND = 40403
_DENIED = 40301
_LARGEST_ID = 2**31 - 1
_TIMEOUT_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 5.0
_UNKNOWN_FOR_SECONDS = 5.0
_CACHED_IDS = 10_000

_logger = logging.getLogger("handrail.registry")


class RegistryFailed(HandrailError):
    """The registry gave no answer that can be relied on."""


class _Denied(RegistryFailed):
    """The registry knows this user, and does not let it do that."""


def subjects(topics: Topics) -> Iterator[tuple[str, str]]:
    """Each event's subject and schema, by TopicRecordNameStrategy: a topic has several types."""
    for kind, schema in event_schemas().items():
        name = f"handrail.{schema.name}"
        yield f"{topics.for_event(kind)}-{name}", (FOLDER / f"{name}.avsc").read_text("utf-8")


class Registry:
    def __init__(self, url: str) -> None:
        try:
            parsed = httpx.URL(url.strip())
            if parsed.scheme not in ("http", "https") or not parsed.host:
                raise ValueError
            if b"@" in parsed.raw_path or parsed.fragment:
                raise ValueError
        except (httpx.InvalidURL, ValueError):
            raise HandrailError(
                "the schema registry's URL must look like https://[USER:PASSWORD@]HOST:PORT; write "
                "each of / ? # @ in a password as its %XX escape"
            ) from None
        # httpx logs the URL of each request, so the password is kept out of it.
        self.address = str(parsed.copy_with(userinfo=b""))
        self._client = httpx.AsyncClient(
            base_url=self.address,
            auth=(parsed.username, parsed.password) if parsed.userinfo else None,
            headers={"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE},
            timeout=_TIMEOUT_SECONDS,
        )

    async def register(self, subject: str, schema: str) -> int:
        """The schema's ID, which is the same if it was already there."""
        body = await self._request("POST", f"subjects/{subject}/versions", {"schema": schema})
        return self._member(body, "id", int)

    async def subjects(self) -> list[str]:
        return list(await self._request("GET", "subjects") or ())

    async def schema(self, schema_id: int) -> str | None:
        """The text of a schema, or None if the registry says that there is none."""
        body = await self._request("GET", f"schemas/ids/{schema_id}")
        return None if body is None else self._member(body, "schema", str)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _request(self, method: str, path: str, content: object = None) -> Any:
        try:
            response = await self._client.request(method, path, json=content)
        except httpx.HTTPError as error:
            raise self._failed(f"cannot be reached: {str(error) or type(error).__name__}") from None
        try:
            body = response.json()
        except ValueError:
            raise self._failed(f"answered {response.status_code}, and not in JSON") from None
        if response.is_success and body is not None:
            return body
        details = body if isinstance(body, dict) else {}
        # Any other 404 comes from a wrong path or a proxy, and says nothing about the schema.
        if details.get("error_code") == _SCHEMA_NOT_FOUND:
            return None
        kind = _Denied if details.get("error_code") == _DENIED else RegistryFailed
        raise self._failed(
            f"answered {response.status_code}: {details.get('message')!s:.300}", kind
        )

    def _member(self, body: Any, name: str, kind: type[T]) -> T:
        value = body.get(name) if isinstance(body, dict) else None
        if not isinstance(value, kind):
            raise self._failed(f'answered with no "{name}"')
        return value

    def _failed(self, how: str, kind: type[RegistryFailed] = RegistryFailed) -> RegistryFailed:
        return kind(f"the schema registry at {self.address} {how}")


class Resolver:
    """Maps schema IDs to event types. An ID never changes its schema, so each is asked for once."""

    def __init__(self, url: str | None) -> None:
        self._registry = Registry(url) if url else None
        self._known: dict[int, tuple[str | None, float]] = {}

    async def event_type(self, schema_id: int) -> str | None:
        """None if the ID is not of an event's schema. Waits for a registry that is down."""
        if self._registry is None or schema_id > _LARGEST_ID:
            return None
        kind, good_until = self._known.get(schema_id, (None, 0.0))
        if time.monotonic() < good_until:
            return kind
        text = await self._fetch(self._registry, schema_id)
        if len(self._known) >= _CACHED_IDS:
            self._known = {number: known for number, known in self._known.items() if known[0]}
        if text is None:
            # The ID may yet be given out.
            self._known[schema_id] = (None, time.monotonic() + _UNKNOWN_FOR_SECONDS)
        else:
            self._known[schema_id] = (_event_type_of(text), float("inf"))
        return self._known[schema_id][0]

    async def close(self) -> None:
        if self._registry is not None:
            await self._registry.aclose()

    @staticmethod
    async def _fetch(registry: Registry, schema_id: int) -> str | None:
        pause_seconds = 0.1
        while True:
            try:
                return await registry.schema(schema_id)
            except _Denied as error:
                # Or one record under another team's schema would stop every event for good.
                _logger.warning("schema ID %d cannot be read: %s", schema_id, error)
                return None
            except RegistryFailed as error:
                _logger.warning("events wait for schema ID %d: %s", schema_id, error)
            await asyncio.sleep(pause_seconds)
            pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)


def _event_type_of(text: str) -> str | None:
    try:
        form = to_parsing_canonical_form(json.loads(text))
    # It may be Protobuf or JSON Schema, on which fastavro raises whatever happens to follow.
    except Exception:
        return None
    return next(
        (kind for kind, ours in event_schemas().items() if ours.canonical_form == form), None
    )
