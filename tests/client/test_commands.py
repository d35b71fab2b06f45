import json
import pty
import re
import stat
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

from handrail import Guard, Policy, Reviewer
from handrail.cli import main
from handrail.cli.orders.showing import show_freeze
from tests.client.world import DEMO_VERDICTS, OPS, ORDER, POLICY, unique

stream = pytest.mark.stream


def handrail(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


@pytest.fixture
def key(tmp_path):
    OPS.save(tmp_path / "ops.key")
    return tmp_path / "ops.key"


@pytest.fixture
def session(shop):
    with Guard(brokers=shop.connection) as guard:
        session = guard.session()
        session.source(ORDER)
        yield session


@pytest.fixture
def order(shop, session, key):
    return lambda *words: handrail(*words, "--session", session.id, "--key", key, *shop.options)


def test_keygen_prints_only_the_public_key_and_never_overwrites(tmp_path):
    path = tmp_path / "new.key"
    assert handrail("keygen", path).stdout == f"{Reviewer.load(path).public_key}\n"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    before, again = path.read_bytes(), handrail("keygen", path)
    assert (again.exit_code, again.stdout, path.read_bytes()) == (2, "", before)


def test_printed_tokens_need_no_broker_and_are_all_that_is_written(key):
    guard = Guard(
        Policy(f'[reviewers]\nops = "{OPS.public_key}"\n[tools.refund]\nside_effect = true')
    )
    session = guard.session("s")
    session.source(ORDER)

    def present(*words):
        done = handrail(*words, "--key", key, "--session", "s", "--print")
        assert (done.exit_code, done.stderr, len(done.stdout.split())) == (0, "", 1)
        return guard.present(done.stdout)

    present("approve", "--tool", "refund", "--input", '{"order": 17, "amount": 84.20}')
    assert session.propose("a", "refund", {"amount": 84.2, "order": 17}).decision.accepted
    present("reject", "--tool", "refund", "--input", "{}")
    assert session.propose("a", "refund").decision.reason == "rejected"
    freeze = present("freeze")
    assert present("reset", "--freeze-hash", freeze.entry_hash).accepted and not session.frozen


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["approve"], "--brokers"),
        (["approve", "--print", "--tool", "t"], "--tool and --input"),
        (["approve", "--print", "--tool", "t", "--input", "{a:1}"], "not JSON"),
        (["approve", "--print", "--tool", "t", "--input", "[]"], "JSON object"),
        (["approve", "--print", "--tool", "t", "--input", '{"a":1,"a":2}'], "twice"),
        (["freeze", "--print", "--expires-in", "nan"], "lifetime"),
        (["reset", "--print"], "--freeze-hash"),
        (["settle", "--print", "--call", "c"], "--not-run"),
    ],
)
def test_a_wrong_order_signs_nothing_and_names_the_cause(key, words, cause):
    done = handrail(*words, "--key", key, "--session", "s")
    assert (done.exit_code, done.stdout) == (2, "") and cause in done.stderr


def test_pending_shows_every_argument_and_no_agents_text_as_escapes(tmp_path):
    arguments = {"to": "ann\x1b[2J\u202e\x85", "text": "word " * 100, "amount": 2**60 + 1}
    with Guard(POLICY, ledger=tmp_path / "ledger") as guard:
        assert "Nothing is waiting" in handrail("pending", tmp_path / "ledger").stdout
        session = guard.session()
        session.source(ORDER)
        session.propose("clerk\n  tool lookup", "refund", arguments)
        shown = handrail("pending", tmp_path / "ledger").stdout
        listed = json.loads(handrail("pending", tmp_path / "ledger", "--json").stdout)
    assert shown.isascii() and "\x1b" not in shown and "clerk\\n" in shown
    assert arguments["text"] in shown and str(2**60 + 1) in shown
    assert json.loads(listed["calls"][0]["input"]) == arguments


def test_pending_shows_a_reviewer_only_what_they_may_decide(tmp_path):
    with Guard(POLICY, ledger=tmp_path / "ledger") as guard:
        session = guard.session()
        session.source(ORDER)
        session.propose("clerk", "deploy")
    assert "deploy" in handrail("pending", tmp_path / "ledger", "--reviewer", "finance").stdout
    assert "Nothing is" in handrail("pending", tmp_path / "ledger", "--reviewer", "ops").stdout


@stream
def test_approve_shows_the_call_and_signs_only_one_that_was_chosen(session, order):
    first = session.propose("clerk", "refund", {"amount": 84.2})
    assert "--yes" in order("approve").stderr
    second = session.propose("clerk", "refund", {"amount": 1})
    assert "2 calls are held" in order("approve", "--yes").stderr
    done = order("approve", "--call", first.id, "--json")
    assert '{"amount":84.2}' in done.stderr and json.loads(done.stdout)["verdict"] == "allow"
    assert first.wait().message == 'ops approved "refund"'
    assert order("reject", "--note", "Too small.").exit_code == 0
    assert "Too small." in second.wait().message
    late = order("reject", "--call", first.id)
    assert late.exit_code == 1 and re.search("decided at .* UTC: ops approved", late.stderr)


@stream
def test_at_a_terminal_no_signs_nothing(shop, session, key):

    call = session.propose("clerk", "refund")
    ours, theirs = pty.openpty()
    words = ["approve", "--session", session.id, "--key", key, *shop.options]
    with open(ours, "wb", buffering=0) as keyboard, open(theirs) as terminal:  # noqa: PTH123
        keyboard.write(b"n\n")
        done = subprocess.run(
            [sys.executable, "-m", "handrail", *words], stdin=terminal, capture_output=True
        )
    assert done.returncode == 1 and b"Approve this call?" in done.stderr
    assert session.entries()[-1].header.event_id == call.id


@stream
def test_freeze_and_reset_find_the_deployment_themselves(shop, session, order, key, tmp_path):
    assert "is not frozen" in order("reset").stderr
    assert order("freeze", "--note", "Audit.").exit_code == 0
    assert "Audit." in handrail("pending", *shop.options).stdout
    unread = order("reset")
    assert unread.exit_code == 2 and "--yes" in unread.stderr
    done = order("reset", "--yes")
    assert done.exit_code == 0 and ORDER in done.stderr
    assert session.handoff("clerk", ORDER).verdict == "allow"

    early = handrail("freeze", "--session", unique("new"), "--key", key, *shop.options)
    assert early.exit_code == 0 and "check its ID" in early.stderr
    handrail("keygen", tmp_path / "stranger")
    refused = handrail(
        "freeze", "--session", session.id, "--key", tmp_path / "stranger", *shop.options
    )
    assert refused.exit_code == 1 and "invalid_token" in refused.stdout


@stream
def test_settle_frees_a_key_in_doubt(session, order):
    key = unique("key")
    lost = session.propose("clerk", "brief", idempotency_key=key)
    if not lost.decision.accepted:
        pytest.skip("this machine took over a second to grant a lease")
    time.sleep(max(0, lost.decision.expires_at / 1000 - time.time()) + 0.01)
    assert order("settle", "--call", lost.id, "--not-run").exit_code == 0
    retry = session.propose("clerk", "send", idempotency_key=key)
    assert retry.decision.verdict == "allow"


def test_the_demo_tells_its_whole_story_through_a_real_worker():
    done = handrail("demo")
    verdicts = re.findall(r"^  ([a-z]+) ", done.stdout, re.MULTILINE)
    assert " ".join(verdicts) == DEMO_VERDICTS
    for told in (
        '"$50,000"',
        '"$5k"',
        "Look the order up",
        "every hash is verified",
        "The refund ran once",
    ):
        assert told in done.stdout


def test_a_draft_is_shown_line_by_line_and_cannot_pose_as_another_row(capsys):
    guard = Guard()
    session = guard.session()
    session.source("The budget is $5k.")
    session.handoff("writer", "# Plan\ngoes back to\x1b[2J\nThe budget is $50,000.")
    show_freeze(guard.pending().freezes[0], whole=True)
    indent = " " * 16
    assert f"# Plan\n{indent}goes back to\\x1b[2J\n{indent}The budget" in capsys.readouterr().out
