import pytest
from msgspec.structs import replace

from handrail.core.policy import Policy
from handrail.kafka.topic_settings import Described, faults, record_size_for, risks, settings_for
from handrail.kafka.topics import MESSAGE_BYTES, Topics

TOPICS = Topics()


def spoiled(topic, setting, value):
    found = {n: Described(12, 3, settings_for(TOPICS, n, 3, MESSAGE_BYTES)) for n in TOPICS.all}
    name = f"handrail.{topic}"
    change = {"settings": found[name].settings | {setting: value}}
    found[name] = replace(found[name], **{setting: value} if isinstance(value, int) else change)
    return found


@pytest.mark.parametrize(
    ("topic", "setting", "value", "cure"),
    [
        ("log", "retention.ms", "604800000", "handrail.log --add-config retention.ms=-1"),
        ("ledger", "retention.bytes", "0", "handrail.ledger --add-config retention.bytes=-1"),
        ("policies", "retention.ms", "1", "handrail.policies --add-config retention.ms=-1"),
        ("ledger", "cleanup.policy", "compact,delete", "cleanup.policy=delete"),
        ("keys", "cleanup.policy", "compact,delete", "keys --add-config cleanup.policy=compact"),
        ("retained", "cleanup.policy", "delete", "cleanup.policy=compact"),
        ("keys", "partitions", 1, "handrail.keys has 1"),
        ("handoffs", "cleanup.policy", "compact", "cleanup.policy=delete"),
        ("decisions", "max.message.bytes", "1048588", f"max.message.bytes={MESSAGE_BYTES}"),
        ("questions", "min.insync.replicas", "4", "min.insync.replicas=2"),
        ("questions", "partitions", 24, "handrail.questions has 24"),
    ],
)
def test_one_spoiled_setting_is_one_fault_with_its_cure(topic, setting, value, cure):
    (fault,) = faults(TOPICS, spoiled(topic, setting, value), MESSAGE_BYTES)
    assert cure in fault


@pytest.mark.parametrize(
    ("topic", "setting", "value"),
    [
        ("handoffs", "partitions", 48),
        ("handoffs", "max.message.bytes", "1048588"),
        ("decisions", "retention.ms", "3600000"),
    ],
)
def test_what_loses_nothing_is_the_operators_choice(topic, setting, value):
    found = spoiled(topic, setting, value)
    assert [*faults(TOPICS, found, MESSAGE_BYTES), *risks(TOPICS, found)] == []


@pytest.mark.parametrize(
    ("setting", "value"), [("min.insync.replicas", "1"), ("unclean.leader.election.enable", "true")]
)
def test_what_loses_records_only_with_a_broker_is_a_risk(setting, value):
    found = spoiled("ledger", setting, value)
    (risk,) = risks(TOPICS, found)
    assert setting in risk
    assert not list(faults(TOPICS, found, MESSAGE_BYTES))


@pytest.mark.parametrize(("in_sync", "risk"), [("2", "losing any one broker"), ("1", "one copy")])
def test_two_replicas_are_a_risk_however_many_must_be_in_sync(in_sync, risk):
    found = {name: Described(1, 2, {"min.insync.replicas": in_sync}) for name in TOPICS.all}
    assert risk in next(risks(TOPICS, found))


@pytest.mark.parametrize(
    ("text", "mebibytes"),
    [("", 8), ("#" * 99_000, 8), ("[limits]\ntext_characters = 24_000", 1)],
    ids=["default", "longest policy", "small"],
)
def test_records_fit_the_caps_that_clusters_have(text, mebibytes):
    assert record_size_for(Policy(text)) == mebibytes * 2**20
