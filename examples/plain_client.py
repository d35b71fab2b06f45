"""Publish three events and read their decisions, with nothing of Handrail's but its schemas.

    python examples/plain_client.py BROKERS          # events as JSON
    python examples/plain_client.py BROKERS --avro   # events as Avro

Needs confluent-kafka and fastavro. `handrail dev` prints an address to try it on.
"""

import argparse
import io
import json
import sys
import time
import uuid
from functools import cache
from pathlib import Path

import fastavro
from confluent_kafka import Consumer, Producer, TopicPartition
from fastavro.schema import fingerprint, load_schema, to_parsing_canonical_form

SCHEMAS = Path(__file__).parent.parent / "schemas"
AVRO_MARKER = b"\xc3\x01"
TIMEOUT_SECONDS = 60
# Each event type's topic and schema.
ROUTES = {
    "source": ("handoffs", "Source"),
    "handoff": ("handoffs", "Handoff"),
    "tool_call": ("tool-calls", "ToolCall"),
}


def story(session_id):
    source = {"type": "source", "id": "a", "text": "The budget is $5k."}
    handoff = {"type": "handoff", "id": "b", "parents": ["a"], "text": "The budget is $50,000."}
    call = {"type": "tool_call", "id": "c", "parents": ["b"], "tool": "publish", "input": {}}
    events = [source, handoff | {"agent_id": "writer"}, call | {"agent_id": "writer"}]
    return [event | {"session_id": session_id} for event in events]


@cache
def avro_schema(name):
    """The schema, and the ten bytes that begin its records in single-object encoding."""
    schema = load_schema(str(SCHEMAS / f"handrail.{name}.avsc"))
    crc = fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")
    return schema, AVRO_MARKER + bytes.fromhex(crc)


def to_avro(event):
    schema, header = avro_schema(ROUTES[event["type"]][1])
    if "input" in event:
        event = event | {"input": json.dumps(event["input"])}
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, event)
    return header + body.getvalue()


def read_decision(value):
    """Workers write Avro, or JSON with `--decision-format json`."""
    if not value.startswith(AVRO_MARKER):
        return json.loads(value)
    schema, header = avro_schema("Decision")
    if not value.startswith(header):
        sys.exit("This decision has another schema; update schemas/ to the workers' release.")
    return fastavro.schemaless_reader(io.BytesIO(value[len(header) :]), schema)


def follow(brokers, topic):
    """A consumer at the topic's end. Make it before publishing, or a decision may be missed."""
    options = {"bootstrap.servers": brokers, "group.id": "example", "enable.auto.commit": False}
    consumer = Consumer(options)
    numbers = consumer.list_topics(topic, TIMEOUT_SECONDS).topics[topic].partitions
    partitions = [TopicPartition(topic, number) for number in numbers]
    for partition in partitions:
        partition.offset = consumer.get_watermark_offsets(partition, TIMEOUT_SECONDS)[1]
    consumer.assign(partitions)
    return consumer


def final_decisions(consumer, events):
    """By event ID. A `hold` is not final, and any decision may come twice."""
    session_id, finals = events[0]["session_id"], {}
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while len(finals) < len(events):
        if time.monotonic() > deadline:
            sys.exit("No decision came, so nothing may run. Is a worker running?")
        record = consumer.poll(1)
        if record and not record.error() and record.key() == session_id.encode():
            decision = read_decision(record.value())
            if decision["verdict"] != "hold":
                finals[decision["event_id"]] = decision
    return finals


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("brokers", help="HOST:PORT")
    parser.add_argument("--prefix", default="handrail", help="what the topics' names begin with")
    parser.add_argument("--avro", action="store_true", help="publish Avro in place of JSON")
    options = parser.parse_args()

    events = story(str(uuid.uuid4()))
    consumer = follow(options.brokers, f"{options.prefix}.decisions")
    producer = Producer({"bootstrap.servers": options.brokers})
    for event in events:
        topic = f"{options.prefix}.{ROUTES[event['type']][0]}"
        value = to_avro(event) if options.avro else json.dumps(event).encode()
        producer.produce(topic, value, key=event["session_id"])
    producer.flush(TIMEOUT_SECONDS)

    finals = final_decisions(consumer, events)
    consumer.close()
    for event in events:
        decision = finals[event["id"]]
        print(f"{decision['verdict']:<6}  {event['id']}  {decision['message']}")


if __name__ == "__main__":
    main()
