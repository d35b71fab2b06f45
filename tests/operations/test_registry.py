import asyncio
import json
import time
from contextlib import aclosing, asynccontextmanager
from itertools import count
from unittest.mock import AsyncMock, Mock
from urllib.parse import quote

import httpx
import pytest
from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
    topic_record_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from handrail.core.events import EVENT_TYPES
from handrail.core.limits import Limits
from handrail.errors import HandrailError
from handrail.kafka.topics import Topics
from handrail.ledger.avro import FOLDER
from handrail.ledger.framing import frame_of, schemas_by_fingerprint, session_named
from handrail.ledger.intake import read_event
from handrail.ledger.schema_registry import SchemaResolver
from handrail.runtime.embedded.redis_server import free_port
from handrail.runtime.worker.outbox import Progress
from handrail.runtime.worker.sequencer_agent import WAITING_BYTES, SequencerAgent
from tests.operations.commands import handrail
from tests.operations.registry_server import serving
from tests.operations.servers import PASSWORD
from tests.stream.events import drifting_story, new_session, source

SOURCE = (FOLDER / "handrail.Source.avsc").read_text()


@asynccontextmanager
async def resolving(url):
    async def event_type(schema_id):
        found = await resolver.look_up(schema_id)
        return found and found.event_type

    async with aclosing(SchemaResolver(url)) as resolver:
        event_type.resolver = resolver
        yield event_type


def register(url, *more, **options):
    return handrail("schemas", "register", "--schema-registry", url, *more, **options)


def test_registering_twice_gives_every_event_the_same_id(registry):
    first = register(registry.url, "--prefix", "shop").stdout
    assert register(f"{registry.url}\n", "--prefix", "shop").stdout == first
    assert len(registry.subjects) == len(registry.schemas) == len(EVENT_TYPES)
    assert "shop.tool-calls-handrail.ToolCall" in registry.subjects


def test_a_registry_is_reached_over_tls_with_a_password_that_is_never_shown(certificates):
    with serving(certificates.server) as registry:
        registry.login = f"ops:{PASSWORD}"
        url = registry.url.replace("//", f"//ops:{quote(PASSWORD, safe='')}@")
        assert "CERTIFICATE_VERIFY_FAILED" in register(url, status=2).stderr
        register(url, SSL_CERT_FILE=certificates.ca)
        registry.login = "ops:another"
        refusal = register(url, status=2, SSL_CERT_FILE=certificates.ca).stderr
    assert "answered 401" in refusal
    assert "s3cret" not in refusal


def test_an_incompatible_subject_is_reported_in_the_registrys_words(registry):
    registry.failures.append((409, {"error_code": 409, "message": "incompatible with version 1"}))
    assert "409: incompatible with version 1" in register(registry.url, status=2).stderr


@pytest.mark.parametrize(
    "url", ["127.0.0.1:8081", "ftp://127.0.0.1", "http://ops:hunter2/x@127.0.0.1", "http://"]
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(HandrailError, match="must look like") as refusal:
        SchemaResolver(url)
    assert "hunter2" not in str(refusal.value)


async def test_a_schema_is_known_by_its_shape_and_not_by_its_text(registry):
    as_java_writes_it = json.loads(SOURCE)
    del as_java_writes_it["doc"]
    as_java_writes_it["fields"][1]["type"] = {"type": "string", "avro.java.string": "String"}
    one_field_more = json.loads(SOURCE)
    one_field_more["fields"].append({"name": "extra", "type": "string"})
    texts = [json.dumps(as_java_writes_it), json.dumps(one_field_more), 'syntax = "proto3";', "{}"]

    async with resolving(registry.url) as event_type:
        found = [await event_type(registry.add(text)) for text in texts]
    assert found == ["source", None, None, None]


async def test_an_unknown_id_is_asked_about_again_only_after_a_pause(registry, monkeypatch):
    monkeypatch.setattr("handrail.ledger.schema_registry._UNKNOWN_FOR_SECONDS", 3600)
    async with resolving(registry.url) as event_type:
        assert [await event_type(1) for _ in range(3)] == [None] * 3
        assert await event_type(2**32 - 1) is None
        assert len(registry.requests) == 1

        event_type.resolver._unknown.expire(time.monotonic() + 3601)
        assert await event_type(registry.add(SOURCE)) == "source"


@pytest.mark.parametrize(
    "failure",
    [
        (500, {"error_code": 50001, "message": "Error in the backend data store"}),
        (429, {"error_code": 429, "message": "Too many requests"}),
        (401, {"error_code": 401, "message": "Unauthorized"}),
        (404, {"error_code": 404, "message": "HTTP 404 Not Found"}),
        (502, b"<html>Bad Gateway</html>"),
        (200, []),
    ],
    ids=lambda failure: str(failure[0]),
)
async def test_a_registry_that_fails_makes_an_event_wait_and_loses_none(registry, failure, caplog):
    registry.failures.append(failure)
    async with resolving(registry.url) as event_type:
        assert await event_type(registry.add(SOURCE)) == "source"
    assert "events wait for schema ID 1" in caplog.text


async def test_a_schema_that_the_worker_may_not_read_holds_nothing_up(registry):
    registry.failures.append((403, {"error_code": 40301, "message": "User is denied operation"}))
    async with resolving(registry.url) as event_type:
        assert await event_type(registry.add(SOURCE)) is None


def serializer_for(registry, path, where=prefix_schema_id_serializer):
    """Confluent's serializer, as a function from a topic and an event to a value and headers."""
    settings = {
        "subject.name.strategy": topic_record_subject_name_strategy,
        "schema.id.serializer": where,
    }
    client = SchemaRegistryClient({"url": registry.url})
    serializer = AvroSerializer(client, path.read_text(), conf=settings)

    def serialize(topic, event):
        fields = event | {"input": json.dumps(event["input"])} if "input" in event else event
        context = SerializationContext(topic, MessageField.VALUE, [])
        return {"value": serializer(fields, context), "headers": context.headers}

    return serialize


@pytest.mark.parametrize("where", [prefix_schema_id_serializer, header_schema_id_serializer])
@pytest.mark.parametrize("path", ["earlier/handrail.Source.1.avsc", "handrail.Source.avsc"])
async def test_each_released_schema_is_read_wherever_its_id_lies(registry, path, where):
    event = source("s")
    value, headers = serializer_for(registry, FOLDER / path, where)("topic", event).values()
    frame = frame_of(value, headers)
    async with aclosing(SchemaResolver(registry.url)) as resolver:
        registered = await resolver.look_up(frame.schema_id)
    found = read_event(value, Limits(), registered=registered, frame=frame)
    assert found == read_event(json.dumps(event).encode(), Limits())
    assert session_named(value, frame) == "s"


def test_every_event_schema_begins_alike_so_a_session_is_known_without_the_registry():
    for _, parsed in schemas_by_fingerprint().values():
        start = [(field["name"], field["type"]) for field in parsed["fields"][:2]]
        assert start == [("type", "string"), ("session_id", "string")]


def test_json_is_read_as_json_though_a_header_names_its_json_schema():
    assert frame_of(b'{"type": "source"}', [("__value_schema_id", b"\0\0\0\0\x07")]) is None


@pytest.mark.stream
def test_confluents_own_serializer_is_read_with_one_registry_call_a_schema(start_stack, registry):
    stack = start_stack(worker_args=["--schema-registry", registry.url])
    register(registry.url, "--prefix", stack.connection.prefix)
    subjects = set(registry.subjects)
    serializers = {
        "source": serializer_for(registry, FOLDER / "earlier/handrail.Source.1.avsc"),
        "handoff": serializer_for(
            registry, FOLDER / "handrail.Handoff.avsc", header_schema_id_serializer
        ),
        "tool_call": serializer_for(registry, FOLDER / "handrail.ToolCall.avsc"),
    }
    events = [event for _ in range(5) for event in drifting_story(new_session())]

    stack.send(stack.topics.handoffs, b"\0\0\0\x27\x0fnot registered")
    for event in events:
        topic = stack.topics.for_event(event["type"])
        stack.send(topic, **serializers[event["type"]](topic, event))

    assert [d.verdict for d in stack.finals(*events)] == ["allow", "freeze", "block"] * 5
    assert "schema ID 9999" in stack.until(stack.dead_letters)[0].message
    assert registry.subjects == subjects
    assert sum("GET /schemas/" in request for request in registry.requests) == len(serializers) + 1


@pytest.mark.stream
def test_an_outage_holds_up_only_the_sessions_that_need_the_registry(start_stack, registry):
    port = free_port()
    arguments = ["--schema-registry", registry.url, "--http-port", str(port)]
    stack = start_stack(worker_args=arguments, partitions=1)
    topic, worker = stack.topics.handoffs, stack.workers[0]
    framed, behind_it, other = source("framed"), source("framed", id="later"), source("other")
    record = serializer_for(registry, FOLDER / "handrail.Source.avsc")(topic, framed)

    def readiness():
        return httpx.get(f"http://127.0.0.1:{port}/readyz", trust_env=False, timeout=60).status_code

    registry.down = True
    stack.send(topic, **record)
    stack.publish(behind_it)
    assert stack.decide(other)[0].verdict == "allow"
    stack.until(lambda: readiness() == 503)
    assert worker.stop() == 0
    assert stack.uncommitted(topic) == 3

    worker.start()
    stack.until(lambda: "events wait for schema ID" in worker.log)
    registry.down = False
    assert [decision.seq for decision in stack.finals(framed, behind_it)] == [0, 1]
    stack.until(lambda: readiness() == 200 and stack.uncommitted(topic) == 0)


async def test_a_partition_that_floods_the_waiting_records_is_paused_until_they_go(registry):
    topics, progress = Topics(), Progress(0, ["sequencer"])
    routes = Mock(topics=topics)
    cursor = Mock(progress=progress, paused=False)
    serialize = serializer_for(registry, FOLDER / "handrail.Source.avsc")
    record = serialize(topics.handoffs, source("s", text="x" * 400_000))
    async with aclosing(SchemaResolver(registry.url)) as resolver:
        agent = SequencerAgent(routes, AsyncMock(), Limits(), resolver, lambda: False)
        agent.wake = lambda: None
        offsets = count()
        while not cursor.paused:
            agent.take(
                cursor, Mock(topic=topics.handoffs, partition=0, offset=next(offsets), **record)
            )
        progress.finish("sequencer", taken := next(offsets))
        assert taken == WAITING_BYTES // 400_000 + 1
        while cursor.paused:
            await asyncio.sleep(0.01)
        assert (routes.to_log.call_count, progress.committable) == (taken, 0)
        await agent.outbox.flush()
        assert progress.committable == taken
