"""Damage stays with its session, names its place, and shows in the lists."""

import pytest
from msgspec.structs import replace

from handrail.kafka.topics import partition_for
from handrail.ledger.codecs import encode_entry
from handrail.ledger.retained import ledger_key
from handrail.web import Checkpoints
from tests.audit.ledgers import PUBLIC_KEY, sign
from tests.web.serving import POLICY, cut_last_line, edit, until


def damaged(server):
    answer = server.client("auditor").get("/api/sessions", params={"only": "damaged"})
    return {each["session_id"]: each["damage"] for each in answer.json().get("sessions", ())}


@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize("new", [b"$ 5,000", b"$5", b'"'])
def test_an_edit_under_a_running_server_marks_only_its_session(start, ledger_file, new, in_place):
    server = start(ledger=ledger_file)
    server.story("later").view(2)
    edit(ledger_file, b"$50,000", new, in_place=in_place)
    assert list(until(lambda: damaged(server))) == ["edited"]
    (fault,) = server.story("edited").read("verification").json()["faults"]
    assert (fault["seq"], fault["place"]) == (1, "ledger.jsonl line 2")
    assert server.story("edited").read().json()["damaged_event_id"] == "b"
    assert server.story("later").read("verification").json()["ok"]


def test_a_guard_that_cannot_record_gets_503_and_not_a_complaint_about_the_event(
    start, ledger_file
):
    server = start(ledger=ledger_file)
    edit(ledger_file, b"$50,000", b"$5")
    assert server.story().post("source", "a", text="Hello.").status_code == 503


def test_a_tail_cut_under_a_running_server_is_noticed_with_no_checkpoint(start, ledger_file):
    server = start(ledger=ledger_file)
    server.story("later").view(2)
    cut_last_line(ledger_file)
    assert not server.story("later").read("verification").json()["ok"]
    assert until(lambda: damaged(server))["later"]["seq"] == 1


def test_a_file_served_read_only_takes_no_event_and_follows_its_repair(start, ledger_file):
    sound = ledger_file.read_bytes()
    edit(ledger_file, b'"findings":"[', b'"findings":"?')
    server = start(ledger=ledger_file, read_only=True)
    view = server.story("edited").view(2)
    assert (view["damage"]["seq"], view["events"][1]["text"]) == (1, "The budget is $50,000.")
    assert server.story("edited").read("decisions").status_code == 409
    for format in ("json", "pdf"):
        assert server.story("edited").read("export", format=format).status_code == 200
    refusal = server.story().post("source", "a", text="Hello.")
    assert (refusal.status_code, refusal.json()["error"]) == (503, "read_only")
    ledger_file.write_bytes(sound)
    assert until(lambda: server.story("edited").read().json().get("damage", True) is None)


def test_checkpoints_show_a_tail_that_was_cut_and_do_not_fault_a_newer_session(start, ledger_file):
    folder = sign(ledger_file, ledger_file.with_name("checkpoints"))
    cut_last_line(ledger_file)
    signed = Checkpoints(checkpoints=folder, public_key=PUBLIC_KEY)
    server = start(ledger=ledger_file, checkpoints=signed)
    assert "tail has been cut" in until(lambda: damaged(server))["later"]["problem"]
    assert server.story("edited").read("verification").json()["signed"] == 2
    newer = server.story().frozen().read("verification").json()
    assert (newer["ok"], newer["signed"]) == (True, 0)


def test_one_tenant_is_not_told_of_anothers_damage(start, ledger_file):
    edit(ledger_file, b"$50,000", b"$5")
    ledger_file.write_bytes(ledger_file.read_bytes() + b"secret\n")
    server = start(ledger=ledger_file, read_only=True)
    server.story("later").view(2)
    assert server.client("auditor").get("/api/queue").json()["damaged_total"] == 2
    assert server.client("acme-auditor").get("/api/queue").json()["damaged"] == []


@pytest.mark.stream
def test_over_kafka_each_kind_of_bad_record_marks_only_its_session(start_stack, start):
    stack = start_stack(POLICY)
    early = start(brokers=stack.connection)
    for name in ("no-message", "garbled", "gap", "garbled-not"):
        early.story(name).frozen().view(2)
    last = {entry.header.session_id: entry for entry in stack.entries()}

    def write(session_id, seq, value):
        key, partition = ledger_key(session_id, seq), partition_for(session_id, 4)
        stack.send(stack.topics.ledger, value, key=key, partition=partition)

    content = {k: v for k, v in last["no-message"].content.items() if k != "message"}
    write("no-message", 1, encode_entry(replace(last["no-message"], content=content)))
    write("garbled", 2, b"not an entry")
    write("gap", 3, encode_entry(replace(last["gap"], header=replace(last["gap"].header, seq=3))))
    for server in (early, start(brokers=stack.connection)):
        assert until(lambda: damaged(server).keys() == {"no-message", "garbled", "gap"})  # noqa: B023
        assert server.client("reviewer").get("/api/queue").json()["freezes_total"] == 4
        assert server.story("garbled-not").read("verification").json()["ok"]
        for name in damaged(server):
            assert server.story(name).read().json()["damage"]
            assert "offset" in server.story(name).read("verification").json()["faults"][0]["place"]


def test_missing_content_is_damage_unless_an_erasure_follows_it(start, ledger_file):
    server = start(ledger=ledger_file)
    server.story("edited").erase()
    assert b"$50,000" not in ledger_file.read_bytes()
    for each in (server, start(ledger=ledger_file, read_only=True)):
        assert each.story("edited").view(3)["erased_by"] == "ops"
        assert each.story("edited").read("verification").json()["ok"]
        assert damaged(each) == {}
    cut_last_line(ledger_file)
    assert "content is gone" in until(lambda: damaged(each))["edited"]["problem"]
