"""A Confluent schema registry: registering the event schemas, and learning what an ID means."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from cachetools import LRUCache, TTLCache

from handrail.errors import HandrailError
from handrail.kafka.topics import Topics
from handrail.ledger.avro import FOLDER
from handrail.ledger.framing import EventSchema, SchemaId, event_schemas, released_schema

_SCHEMA_NOT_FOUND = 40403
_DENIED = 40301
_LARGEST_ID = 2**31 - 1
_TIMEOUT_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 5.0
_UNKNOWN_FOR_SECONDS = 5.0
_CACHED_IDS = 10_000
_REQUESTS_AT_ONCE = 8

_logger = logging.getLogger("handrail.registry")

SchemaLookup = asyncio.Future[EventSchema | None]


class RegistryFailed(HandrailError):
    """The registry gave no answer that can be relied on."""

    error_code: int | None = None


def subjects(topics: Topics) -> Iterator[tuple[str, str]]:
    """Each event's subject and schema, by TopicRecordNameStrategy: a topic has several types."""
    for kind, schema in event_schemas().items():
        name = f"handrail.{schema.name}"
        yield f"{topics.for_event(kind)}-{name}", (FOLDER / f"{name}.avsc").read_text("utf-8")


class SchemaRegistry:
    """Confluent's client, with every way in which it can fail turned into RegistryFailed."""

    def __init__(self, url: str) -> None:
        # It is slow to import, and most workers have no registry.
        from confluent_kafka.schema_registry import AsyncSchemaRegistryClient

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
        settings = {"url": self.address, "timeout": _TIMEOUT_SECONDS, "max.retries": 0}
        if parsed.userinfo:
            settings["basic.auth.user.info"] = f"{parsed.username}:{parsed.password}"
        self._client = AsyncSchemaRegistryClient(settings)

    async def register(self, subject: str, text: str) -> int:
        """The schema's ID, which is the same if it was already there."""
        from confluent_kafka.schema_registry import Schema

        with self._failures():
            return int(await self._client.register_schema(subject, Schema(text, "AVRO")))

    async def subjects(self) -> list[str]:
        with self._failures():
            return list(await self._client.get_subjects())

    async def schema(self, schema_id: SchemaId) -> str:
        with self._failures():
            if isinstance(schema_id, int):
                found = await self._client.get_schema(schema_id)
            else:
                found = await self._client.get_schema_by_guid(str(schema_id))
            if not isinstance(found.schema_str, str):
                raise ValueError
            return found.schema_str

    async def aclose(self) -> None:
        await self._client.aclose()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        start = f"the schema registry at {self.address}"
        try:
            yield
        except SchemaRegistryError as error:
            said = f"{error.http_status_code}: {error.error_message!s:.300}"
            failure = RegistryFailed(f"{start} answered {said}")
            failure.error_code = error.error_code
            raise failure from None
        except (ValueError, TypeError, LookupError, AttributeError):
            raise RegistryFailed(f"{start} answered, but not as a registry does") from None
        # The client passes on the errors of its HTTP library, which differs between its releases.
        except Exception as error:
            cause = str(error) or type(error).__name__
            raise RegistryFailed(f"{start} cannot be reached: {cause}") from None


class SchemaResolver:
    """Maps schema IDs to event schemas. An ID never changes its schema, so each is asked once."""

    def __init__(self, url: str | None) -> None:
        self._registry = SchemaRegistry(url) if url else None
        self._asking: dict[SchemaId, SchemaLookup] = {}
        self._known: LRUCache[SchemaId, SchemaLookup] = LRUCache(_CACHED_IDS)
        # These IDs may yet be given out, or this user be allowed to read them.
        self._unknown: TTLCache[SchemaId, SchemaLookup] = TTLCache(
            _CACHED_IDS, _UNKNOWN_FOR_SECONDS
        )
        self._requests = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        self.failing: set[SchemaId] = set()
        """The IDs for which the registry has been asked in vain, and is being asked again."""

    def look_up(self, schema_id: SchemaId) -> SchemaLookup:
        """Ends with None if the ID is not of an event's schema. Waits out a registry's outage."""
        for lookups in (self._known, self._unknown, self._asking):
            if (lookup := lookups.get(schema_id)) is not None:
                return lookup
        if self._registry is None or (isinstance(schema_id, int) and schema_id > _LARGEST_ID):
            lookup = asyncio.get_running_loop().create_future()
            lookup.set_result(None)
            return lookup
        self._asking[schema_id] = asyncio.create_task(self._resolve(self._registry, schema_id))
        return self._asking[schema_id]

    async def aclose(self) -> None:
        for lookup in self._asking.values():
            lookup.cancel()
        if self._registry is not None:
            await self._registry.aclose()

    async def _resolve(self, registry: SchemaRegistry, schema_id: SchemaId) -> EventSchema | None:
        text = await self._fetch(registry, schema_id)
        self.failing.discard(schema_id)
        (self._unknown if text is None else self._known)[schema_id] = self._asking.pop(schema_id)
        return None if text is None else released_schema(text)

    async def _fetch(self, registry: SchemaRegistry, schema_id: SchemaId) -> str | None:
        pause_seconds = 0.1
        while True:
            try:
                async with self._requests:
                    return await registry.schema(schema_id)
            except RegistryFailed as error:
                # Any other 404 comes from a wrong path or a proxy, and says nothing of the schema.
                if error.error_code == _SCHEMA_NOT_FOUND:
                    return None
                if error.error_code == _DENIED:
                    _logger.warning("schema ID %s cannot be read: %s", schema_id, error)
                    return None
                self.failing.add(schema_id)
                _logger.warning("events wait for schema ID %s: %s", schema_id, error)
            await asyncio.sleep(pause_seconds)
            pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)
