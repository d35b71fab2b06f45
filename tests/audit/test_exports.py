import json
import shutil
from decimal import Decimal

import pytest
from msgspec.structs import replace

from handrail.audit import export_json, history, replay, verify
from handrail.errors import HandrailError
from tests.audit.ledgers import POLICY, PUBLIC_KEY, REFUND, handrail, plain_story, save, sign
from tests.core.story import Story


@pytest.fixture
def export(tmp_path, ledger):
    def made(*options, source=ledger, name="export.json"):
        done = handrail("export", source, "--session", "refund", "-o", tmp_path / name, *options)
        assert done.exit_code == 0, done.stderr
        return tmp_path / name

    return made


def test_a_chain_has_agent_lineages_fields(export, refund):
    exported = json.loads(export("--event", "pay").read_text())
    assert (exported["verified"], exported["nodeCount"]) == (True, 5)
    assert exported["exportedAt"].endswith("Z")
    assert [node["id"] for node in exported["chain"]] == ["ask", "lookup", "order", "plan", "pay"]
    assert exported["chain"][0]["parentId"] is None
    assert exported["chain"][-1] == {
        "id": "pay",
        "parentId": "plan",
        "parentIds": ["plan"],
        "type": "tool_call",
        "toolName": "refund",
        "agentId": "writer",
        "serverName": None,
        "input": REFUND,
        "output": "Refunded $184.20.",
        "isError": False,
        "durationMs": 340,
        "timestamp": refund[7].header.time,
        "hash": refund[11].hash,
        "verdict": "allow",
        "reason": "approved",
    }


@pytest.mark.parametrize("options", [[], ["--redact"], ["--event", "pay"]])
def test_a_file_and_a_public_key_are_enough(export, folder, options):
    file = export("--checkpoints", folder, *options)
    shutil.rmtree(folder)
    done = handrail("verify", file, "--public-key", PUBLIC_KEY)
    assert (done.exit_code, "Your key signed 14 entries" in done.stdout) == (0, True)
    assert "whether the session went on" in done.stdout


def test_an_export_with_no_proof_does_not_pass_for_signed(export):
    assert "no proof" in verify(export(), public_key=PUBLIC_KEY).faults[0].problem


def test_another_sessions_proof_does_not_do(export, folder, entries):
    file = export("--checkpoints", folder)
    other = json.loads(export_json(history(entries, "plain", checkpoints=folder)))
    file.write_text(json.dumps(json.loads(file.read_text()) | {"proof": other["proof"]}))
    assert not verify(file, public_key=PUBLIC_KEY).ok


def test_an_export_can_prove_that_it_extends_a_kept_checkpoint(tmp_path, export, entries):
    folder = sign(entries[:7], tmp_path / "checkpoints")
    kept = shutil.copy(folder / "checkpoint", tmp_path / "kept")
    options = ["--checkpoints", sign(entries, folder)]
    assert not verify(export(*options), public_key=PUBLIC_KEY, since=kept).ok
    assert verify(export(*options, "--since", kept), public_key=PUBLIC_KEY, since=kept).ok


def test_redaction_leaves_no_content_and_no_salt(export, refund):
    text = export("--redact").read_text()
    pieces = {piece for entry in refund for piece in (entry.salt, *entry.content.values())}
    assert not [piece for piece in pieces | {"A-1042", "184.2"} if piece in text]
    assert json.loads(text)["nodeCount"] == 11


def test_a_chain_does_not_give_away_the_salt_of_what_it_withholds():
    story = Story()
    story.source("The PIN is 4711.", id="secret", parents=["a"])
    story.source(id="a", parents=[])
    shown, withheld = story.entries[1:]
    text = export_json(history(story.entries, "s1"), "a").decode()
    assert shown.salt == withheld.salt
    assert ("$5k" in text, "PIN" in text, shown.salt in text) == (True, False, False)


def test_an_export_can_be_narrowed_or_redacted_but_not_widened(export, folder):
    chain = export("--event", "pay", "--checkpoints", folder, name="chain.json")
    for options in (["--event", "order"], ["--redact"]):
        assert verify(export(*options, source=chain), public_key=PUBLIC_KEY).ok
    assert "needs --redact" in handrail("export", chain).stderr


def test_only_a_whole_export_can_be_replayed(export):
    assert replay(export()).ok
    for options in (["--redact"], ["--event", "pay"]):
        with pytest.raises(HandrailError, match="can only be verified"):
            replay(export(*options))


def test_numbers_in_an_input_stay_exact(tmp_path):
    story, numbers = plain_story(), [2**64 + 1, Decimal("0.10000000000000000001"), Decimal("1e-30")]
    story.call("orders.get", {"numbers": numbers})
    (file := tmp_path / "export.json").write_bytes(export_json(history(story.entries, "plain")))
    node = json.loads(file.read_text(), parse_float=Decimal)["chain"][-1]
    assert (node["input"]["numbers"], verify(file).ok) == (numbers, True)


def test_the_deepest_input_can_be_exported(tmp_path):
    story, deep = Story(POLICY + "[limits]\njson_depth = 200\n"), {}
    for _ in range(199):
        deep = {"a": deep}
    story.source()
    assert story.call("orders.get", deep).verdict == "allow"
    (file := tmp_path / "export.json").write_bytes(export_json(history(story.entries, "s1")))
    assert verify(file).ok


def test_a_damaged_session_is_handed_over_marked_as_such(tmp_path, refund):
    spoiled = replace(refund[1], content=refund[1].content | {"input": "{"})
    done = handrail("export", save(tmp_path / "bad.jsonl", [refund[0], spoiled, *refund[2:]]))
    assert (done.exit_code, json.loads(done.stdout)["verified"]) == (1, False)
    assert handrail("verify", "-", input=done.stdout).exit_code == 1


def test_mistakes_are_named(ledger):
    before = ledger.read_bytes()
    for options, cause in [
        ([], "name a session"),
        (["--session", "absent"], 'no session "absent"'),
        (["--session", "refund", "--event", "absent"], 'no event "absent"'),
        (["--session", "refund", "-o", ledger], "would overwrite"),
        (["--session", "refund", "-o", ledger / "x"], "cannot write"),
    ]:
        done = handrail("export", ledger, *options)
        assert (done.exit_code, done.stdout, cause in done.stderr) == (2, "", True)
    assert ledger.read_bytes() == before
