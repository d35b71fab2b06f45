import json

from msgspec.structs import replace

from handrail.audit import history, sessions
from tests.audit.ledgers import POLICY, handrail, plain_story, refund_story, save
from tests.core.story import Story


def ids(nodes):
    return [node.id for node in nodes]


def test_sessions_are_listed_with_their_state(tmp_path):
    frozen, closed, waiting = plain_story("frozen"), plain_story("closed"), plain_story("waiting")
    frozen.freeze()
    closed.send("close")
    waiting.call("refund", {"amount": 500})
    entries = refund_story().entries + frozen.entries + closed.entries + waiting.entries
    assert [(s.session_id, s.state, s.events, s.held, s.refused) for s in sessions(entries)] == [
        ("closed", "closed", 4, 0, 0),
        ("frozen", "frozen", 4, 0, 1),
        ("refund", "open", 11, 0, 2),
        ("waiting", "open", 4, 1, 0),
    ]
    done = handrail("sessions", save(tmp_path / "ledger", entries), "--state", "frozen", "--json")
    assert json.loads(done.stdout)["session_id"] == "frozen"


def test_a_chain_and_the_descendants_are_in_causal_order(ledger):
    past = history(ledger, "refund")
    assert ids(past.chain("stopped")) == ["ask", "lookup", "order", "drift", "stopped"]
    assert ids(past.descendants("plan")) == ["plan", "pay", "yes", "paid", "again"]
    assert (ids(past.nodes["pay"].approvals), past.verification.ok) == (["yes"], True)
    assert past.nodes["again"].output == "Refunded $184.20."


def test_a_child_that_arrived_first_still_comes_after_its_parent():
    story = Story()
    story.handoff(id="c", parents=["b"])
    story.handoff(id="b", parents=["a"])
    story.source(id="a", parents=[])
    assert ids(history(story.entries, "s1").chain("c")) == ["a", "b", "c"]


def test_a_chain_may_be_longer_than_the_stack_is_deep():
    story = Story(POLICY)
    story.source(id="0")
    for number in range(1, 1_500):
        story.call("orders.get", id=str(number), parents=[str(number - 1)])
    assert len(history(story.entries, "s1").chain("1499")) == 1_500


def test_events_that_name_each_other_or_nobody_are_shown(tmp_path):
    story = Story()
    story.handoff(id="a", parents=["b"])
    story.expire(story.handoff(id="b", parents=["a", "nobody"]))
    done = handrail("show", "s1", save(tmp_path / "ledger", story.entries))
    assert (done.exit_code, done.stdout.count("●")) == (0, 2)


def test_show_draws_forks_and_merges(tmp_path):
    story = Story()
    story.source("Go.", id="a")
    for event_id, parents in {"b": ["a"], "c": ["a"], "d": ["b", "c"]}.items():
        story.handoff("Go.", id=event_id, parents=parents)
    done = handrail("show", "s1", save(tmp_path / "ledger", story.entries))
    assert [line for line in done.stdout.splitlines() if "●" in line] == [
        "●   allow  a  source  [accepted]",
        "├─● allow  b  handoff by writer  [accepted]  after a",
        "● │ allow  c  handoff by writer  [accepted]  after a",
        "●─╯ allow  d  handoff by writer  [accepted]  after b, c",
    ]


def test_long_ids_and_markdown_keep_to_the_right_of_the_graph(tmp_path):
    story, source, handoff = Story(), "source-" + "a" * 24, "handoff-" + "b" * 60
    story.source("# Plan\n\n- Go.\n- Stop.", id=source, label="Brief")
    story.handoff("Go.", id=handoff, parents=[source])
    ledger = save(tmp_path / "ledger", story.entries)
    drawing = handrail("show", "s1", ledger).stdout.partition("\n\n")[0].splitlines()
    assert drawing[1] == "│        Brief: # Plan - Go. - Stop."
    assert max(map(len, drawing)) <= 80
    assert f"after {source}" in " ".join(handrail("show", "s1", ledger, "--full").stdout.split())


def test_show_narrows_to_the_paths_between_two_events_and_says_if_they_verify(tmp_path, refund):
    spoiled = save(tmp_path / "ledger", [replace(refund[0], salt="0"), *refund[1:]])
    done = handrail("show", "refund", spoiled, "--from", "order", "--event", "pay", "--json")
    shown = json.loads(done.stdout)
    assert [node["id"] for node in shown["chain"]] == ["order", "plan", "pay"]
    assert (shown["verified"], done.exit_code) == (False, 1)


def test_agents_text_cannot_steer_the_terminal(tmp_path):
    story = Story(session_id="s\u202e")
    story.source("\x1b[2J[bold]hi\u202e", id="a\u202e")
    ledger = save(tmp_path / "ledger", story.entries)
    shown = handrail("show", "s\u202e", ledger, "--full", color=True).stdout
    assert "\\x1b[2J[bold]hi\\u202e" in shown
    assert "\u202e" not in shown + handrail("sessions", ledger).stdout
