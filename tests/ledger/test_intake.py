import io
import json

import pytest
from fastavro import schemaless_writer
from hypothesis import given
from hypothesis import strategies as st

from handrail.core.admission import Unreadable
from handrail.core.events import Invalid
from handrail.core.limits import Limits
from handrail.ledger.avro import schema
from handrail.ledger.codecs import encode_event
from handrail.ledger.framing import schemas_by_fingerprint
from handrail.ledger.intake import read_event

LIMITS = Limits()
CALL = {
    "type": "tool_call",
    "session_id": "s",
    "id": "c",
    "parents": ["a", "b"],
    "agent_id": "writer",
    "tool": "pay",
    "input": {"amount": 1.50, "to": "é"},
}


def avro_body(fields):
    buffer = io.BytesIO()
    record = fields | {"input": json.dumps(fields["input"])}
    schemaless_writer(buffer, schema("ToolCall").parsed, record)
    return buffer.getvalue()


def test_json_and_both_avro_framings_give_the_same_event():
    event = read_event(json.dumps(CALL).encode(), LIMITS)
    confluent = b"\0\0\0\0\x07" + avro_body(CALL)
    registered = schemas_by_fingerprint()[schema("ToolCall").header]
    assert event.input == '{"amount":1.5,"to":"é"}'
    assert read_event(json.dumps(CALL, indent=2).encode("utf-8-sig"), LIMITS) == event
    assert read_event(schema("ToolCall").header + avro_body(CALL), LIMITS) == event
    assert read_event(confluent, LIMITS, registered=registered) == event
    assert read_event(encode_event(event), LIMITS) == event


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "no value"),
        (b"\xff\xfe{", "neither Avro nor UTF-8"),
        (b'{"session_id": "s", "id": "c"', "not JSON"),
        (b"[1]", "must be a JSON object"),
        (b'{"sessionId": "s", "id": "c"}', 'needs "session_id" (found "sessionId")'),
        (b'{"session_id": "s", "id": "c", "id": "d"}', '"id" appears twice'),
        (b"[" * 100_000, 'needs "session_id"'),
        (b"\xc3\x01" + bytes(20), "of no event schema"),
        (b"\0\0\0\0\x07abc", "schema ID 7"),
        (schema("Decision").header + bytes(20), "of no event schema"),
        (schema("ToolCall").header + avro_body(CALL)[:-3], "not a valid handrail.ToolCall"),
        (schema("ToolCall").header + avro_body(CALL) + b"x", "left over"),
        (schema("Close").header + b"\xfe" * 8 + b"\x7f", "not a valid handrail.Close"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_undecodable_bytes_are_unreadable_with_a_cause(data, cause):
    with pytest.raises(Unreadable) as raised:
        read_event(data, LIMITS)
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ('{"id": "x", "a": ' + "[" * 100_000 + "]" * 100_000 + "}", "over_limit"),
        ('{"a": 1, "a": 2}', "invalid_event"),
        ('{"a": NaN}', "invalid_event"),
        ('{"a": ' + "9" * 5_000 + "}", "invalid_event"),
        ('{"a": 1e99999999999999999999}', "invalid_event"),
    ],
    ids=lambda value: value[:20],
)
def test_unsafe_json_with_readable_ids_still_gets_its_block(value, reason):
    data = f'{{"type": "tool_call", "input": {value}, "session_id": "s", "id": "c"}}'
    refused = read_event(data.encode(), LIMITS)
    assert isinstance(refused, Invalid)
    assert (refused.session_id, refused.id, refused.reason) == ("s", "c", reason)


@pytest.mark.parametrize("levels", [250, 260, 600, 800, 950])
def test_a_deep_event_has_one_digest_whatever_the_readers_stack(levels):
    data = json.dumps(CALL | {"input": "?"}).replace('"?"', "[" * levels + "]" * levels).encode()

    def read_below(frames):
        return read_below(frames - 1) if frames else read_event(data, LIMITS)

    assert read_below(0) == read_below(400)


def test_brackets_in_a_text_are_not_depth():
    text = '\\"[{' * 1_000
    source = {"type": "source", "session_id": "s", "id": "a", "text": text, "own": [[]] * 1_000}
    assert read_event(json.dumps(source).encode(), LIMITS).text == text


def test_unsafe_json_sent_again_at_another_time_is_the_same_event():
    def sent(**moment):
        fields = CALL | {"input": {"amount": float("nan")}} | moment
        return read_event(json.dumps(fields).encode(), LIMITS)

    assert sent() == sent(timestamp=1) == sent(timestamp="2027-01-15T08:00:00Z")


@given(
    st.sampled_from([json.dumps(CALL).encode(), schema("ToolCall").header + avro_body(CALL)]),
    st.integers(0, 150),
    st.integers(0, 4),
    st.binary(max_size=12),
)
def test_a_damaged_record_is_an_event_or_unreadable(data, start, length, patch):
    try:
        outcome = read_event(data[:start] + patch + data[start + length :], LIMITS).id
    except Unreadable as error:
        outcome = str(error)
    assert outcome
