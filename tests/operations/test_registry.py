import json
from contextlib import asynccontextmanager
from urllib.parse import quote

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, topic_record_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from handrail.core.events import EVENT_TYPES
from handrail.errors import HandrailError
from handrail.ledger import schema_registry as module
from handrail.ledger.avro import FOLDER
from handrail.ledger.schema_registry import Resolver
from tests.operations.commands import handrail
from tests.operations.registry_server import serving
from tests.operations.servers import PASSWORD
from tests.stream.events import drifting_story, new_session

SOURCE = (FOLDER / "handrail.Source.avsc").read_text()


@asynccontextmanager
async def resolving(url):
    resolver = Resolver(url)
    try:
        yield resolver.event_type
    finally:
        await resolver.close()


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
        Resolver(url)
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
    async with resolving(registry.url) as event_type:
        monkeypatch.setattr(module, "_UNKNOWN_FOR_SECONDS", 3600)
        assert [await event_type(9) for _ in range(3)] == [None] * 3
        assert await event_type(2**32 - 1) is None
        assert len(registry.requests) == 1

        monkeypatch.setattr(module, "_UNKNOWN_FOR_SECONDS", 0)
        assert await event_type(1) is None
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


@pytest.mark.stream
def test_confluents_own_serializer_is_read_with_one_registry_call_a_schema(start_stack, registry):
    stack = start_stack(worker_args=["--schema-registry", registry.url])
    register(registry.url, "--prefix", stack.connection.prefix)
    subjects = set(registry.subjects)
    client = SchemaRegistryClient({"url": registry.url})
    naming = {"subject.name.strategy": topic_record_subject_name_strategy}
    serializers = {
        kind: AvroSerializer(client, (FOLDER / f"handrail.{name}.avsc").read_text(), conf=naming)
        for kind, name in (("source", "Source"), ("handoff", "Handoff"), ("tool_call", "ToolCall"))
    }
    events = [event for _ in range(5) for event in drifting_story(new_session())]

    stack.send(stack.topics.handoffs, b"\0\0\0\x27\x0fnot registered")
    for event in events:
        topic = stack.topics.for_event(event["type"])
        fields = event | {"input": json.dumps(event["input"])} if "input" in event else event
        context = SerializationContext(topic, MessageField.VALUE)
        stack.send(topic, serializers[event["type"]](fields, context))

    assert [d.verdict for d in stack.finals(*events)] == ["allow", "freeze", "block"] * 5
    assert "schema ID 9999" in stack.until(stack.dead_letters)[0].message
    assert registry.subjects == subjects
    assert sum("/schemas/ids/" in request for request in registry.requests) == len(serializers) + 1
