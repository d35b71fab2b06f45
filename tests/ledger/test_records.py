import json

import pytest
from aiokafka.partitioner import DefaultPartitioner

from handrail.core.envelopes import Origin
from handrail.kafka.topics import partition_for
from handrail.ledger import codecs as records
from handrail.ledger import dead_letters
from handrail.ledger.avro import Undecodable
from tests.core.story import Story


@pytest.fixture
def freeze():
    story = Story()
    story.source()
    return story.handoff("The budget is $50,000.")


@pytest.mark.parametrize("form", records.Format)
def test_decisions_and_dead_letters_survive_either_format(form, freeze):
    letter = dead_letters.unreadable(Origin("t", 1, 2), b"\xff\0", "bad", 3)
    assert records.decode_decision(records.encode_decision(freeze, form)) == freeze
    assert records.decode_dead_letter(records.encode_dead_letter(letter, form)) == letter


def test_an_unknown_verdict_is_read_as_block(freeze):
    fields = json.loads(records.encode_decision(freeze, records.Format.JSON))
    later = json.dumps(fields | {"verdict": "escalate", "new_field": 1}).encode()
    assert records.decode_decision(later).verdict == "block"


def test_a_record_of_another_kind_is_refused(freeze):
    with pytest.raises(Undecodable, match=r"not a handrail\.Entry"):
        records.decode_entry(records.encode_decision(freeze))


@pytest.mark.parametrize("session_id", ["s1", "é😀", "x" * 128])
def test_a_session_lies_where_the_default_partitioner_puts_its_id(session_id):
    partitions = list(range(12))
    expected = DefaultPartitioner()(session_id.encode(), partitions, partitions)
    assert partition_for(session_id, 12) == expected
