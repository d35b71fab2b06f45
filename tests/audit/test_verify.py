import json

import pytest
from msgspec.structs import replace

from handrail.audit import sessions, verify
from handrail.core.entries import Link
from handrail.ledger import disk_map as spill
from handrail.ledger.codecs import entry_line
from handrail.ledger.reader import LedgerDamage, LedgerReader
from tests.audit.ledgers import as_json, handrail, plain_story, rewritten, save, save_json


def test_without_a_key_it_says_what_it_could_not_check(ledger):
    done = handrail("verify", ledger)
    assert done.exit_code == 0
    assert "Verified 20 entries in 3 sessions." in done.stdout
    assert "Not checked: a cut tail, a deleted session, or a history rewritten" in done.stdout


def test_the_first_bad_entry_is_named_with_expected_and_actual(tmp_path, refund):
    lines = as_json(refund)
    lines[2]["content"]["output"] = "The total is $1,842.00."
    lines[6]["header"]["verdict"] = "block"
    done = handrail("verify", save_json(tmp_path / "ledger.jsonl", lines), "--json")
    (fault,) = json.loads(done.stdout)["faults"]
    assert done.exit_code == 1
    assert (fault["place"], fault["session_id"], fault["seq"]) == (
        "ledger.jsonl line 3",
        "refund",
        2,
    )
    assert fault["expected"] == refund[2].header.digests["output"] != fault["actual"]
    assert '"output"' in fault["problem"]


def test_one_sessions_fault_leaves_another_verified(entries):
    spoiled = [replace(entries[0], salt="0"), *entries[1:]]
    assert (verify(spoiled, "refund").ok, verify(spoiled, "plain").ok) == (False, True)


@pytest.mark.parametrize(
    ("at", "header", "problem"),
    [
        (2, {"time": 5}, "time goes back"),
        (4, {"frozen": False}, "frozen flag"),
        (2, {"parents": (Link("lookup", "0" * 64),)}, 'parent "lookup"'),
        (13, {"event_id": "stopped"}, "already has a final decision"),
        (0, {"format": 2}, "cannot check the entry's format"),
    ],
)
def test_what_the_fold_cannot_have_written_fails_even_with_good_hashes(refund, at, header, problem):
    (fault,) = verify(rewritten(refund, at, **header)).faults
    assert (fault.seq, problem in fault.problem) == (at, True)


@pytest.mark.parametrize("command", ["verify", "replay"])
def test_nothing_to_check_is_not_a_pass(tmp_path, ledger, command):
    assert handrail(command, save(tmp_path / "empty.jsonl", [])).exit_code == 1
    done = handrail(command, ledger, "--session", "absent")
    assert (done.exit_code, "no such session" in done.stdout) == (1, True)


@pytest.mark.parametrize("in_memory", [3, 20_000])
def test_equal_repeats_are_dropped_and_a_fork_is_found_however_far_back(monkeypatch, in_memory):
    monkeypatch.setattr(spill, "_IN_MEMORY", in_memory)
    stories = [plain_story(f"s{number}") for number in range(5)]
    for story in stories:
        for _ in range(70):
            story.call("orders.get", parents=["a"])
    entries = [entry for story in stories for entry in story.entries]
    result = verify(entries + entries)
    assert (result.ok, result.entries, result.repeats) == (True, 365, 365)
    assert [summary.events for summary in sessions(entries + entries)] == [73] * 5
    for seq in (0, 31, 32, 72):
        fork = rewritten(stories[1].entries, seq, {"message": "other"})[seq]
        (fault,) = verify([*entries, fork]).faults
        assert (fault.session_id, fault.seq, fault.problem[:6]) == ("s1", seq, "a fork")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: ("\n" + text.replace("\n", "  \n\n")).encode(),
        lambda text: text.rstrip().encode(),
        lambda text: "\n".join(
            json.dumps(json.loads(line), sort_keys=True) for line in text.splitlines()
        ).encode(),
    ],
    ids=["bom", "crlf", "blank lines", "no last line feed", "sorted and escaped"],
)
def test_a_ledger_as_other_tools_save_it_verifies_and_replays(ledger, saved):
    ledger.write_bytes(saved(ledger.read_text()))
    assert [handrail(command, ledger).exit_code for command in ("verify", "replay")] == [0, 0]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"verdict":', '"verdict":"block","verdict":', "appears twice"),
        ('"frozen":', '"dry_run":false,"frozen":', "at its default"),
        ('"salt":', '"note":"x","salt":', "unknown field"),
        ('"salt":', '"note":' + "[" * 100_000, "not a ledger entry"),
    ],
    ids=["repeated", "default", "unknown", "deep"],
)
def test_a_line_that_says_more_than_is_hashed_fails(ledger, old, new, problem):
    ledger.write_text(ledger.read_text().replace(old, new, 1))
    fault = verify(ledger).faults[0]
    assert (fault.place, problem in fault.problem) == ("ledger.jsonl line 1", True)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (lambda text: text.encode("utf-16"), "JSON Lines in UTF-8"),
        (lambda text: f"[\n{text}]".encode(), "JSON Lines in UTF-8"),
        (lambda text: b"%PDF-1.7\n" * 50, "export.json"),
        (lambda text: b'{"type":"close","session_id":"s","id":"a"}\n' * 50, "not a ledger entry"),
    ],
    ids=["utf-16", "array", "pdf", "events"],
)
def test_another_kind_of_file_gets_a_short_answer_with_the_cause(ledger, saved, cause):
    ledger.write_bytes(saved(ledger.read_text()))
    done = handrail("verify", ledger)
    lines = done.stdout.splitlines()
    assert (done.exit_code, cause in lines[0], len(lines) < 10) == (1, True, True)


def test_a_ledger_can_come_through_a_pipe(ledger):
    assert handrail("verify", "-", input=ledger.read_bytes()).exit_code == 0


def test_a_check_that_cannot_run_exits_2(tmp_path, ledger):
    assert handrail("verify").exit_code == 2
    assert handrail("verify", tmp_path / "absent").exit_code == 2
    assert "64 hex digits" in handrail("verify", ledger, "--public-key", "abc").stderr
    assert "--checkpoints" in handrail("verify", ledger, "--public-key", "ab" * 32).stderr


def test_a_half_written_line_is_left_for_later_only_in_a_growing_file(tmp_path, refund):
    path, rest = save(tmp_path / "ledger.jsonl", refund[:1]), entry_line(refund[1])
    with path.open("ab", buffering=0) as file, LedgerReader(path) as reader:
        file.write(rest[:50])
        assert list(reader.read(growing=True)) == [refund[0]]
        with pytest.raises(LedgerDamage, match="line 2"):
            list(sessions(path))
        file.write(rest[50:])
        assert reader.poll(0) == [refund[1]]
