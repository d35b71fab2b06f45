"""A researcher, an analyst, a writer and a publisher make a briefing."""

import pytest

from handrail import Refused

pytestmark = pytest.mark.stream

BRIEF = "Write a short briefing on the heat pump market in 2024 for our investment committee."
SEARCH_RESULTS = """\
[1] Heat pump sales fall 21% in 2024 | Market Monitor
https://monitor.example/2025/02/sales-2024
Feb 19, 2025 - Sales across 14 European countries fell 21% to 2.2 million units in 2024, from 2.8 \
million in 2023. At least 4,000 jobs have been cut ...

[2] Germany's heat pump market halves - Energy Desk
https://energy.example/news/heat-pumps
Jan 21, 2025 - German sales dropped 46% to 193,000 units, far short of the target of 500,000 ...
"""
NOTES = """\
Here's what I found!

## Key findings

- **Europe:** sales fell 21% to 2.2M units in 2024 (2023: 2.8M) [1]
- **Germany:** down 46% to 193,000 units, well below the 500,000 target [2]

## Next steps
I'll pass this to the analyst for a closer look at Germany."""
ANALYSIS = """\
| Market | 2024 sales | Change |
|---|---:|---:|
| Europe (14 countries) | 2.2m | -21% |
| Germany | 193k | -46% |

1. Europe sold roughly 600,000 fewer units than in 2023.
2. Germany reached only about 39% of its target."""
DRAFT = """\
# Heat Pumps: A Cold Year

Europe's heat pump boom stalled in 2024. Sales slid 21%, and at least 4,000 jobs were cut.

**Bottom line:** the committee should keep an eye on Germany."""


def researcher(turn):
    turn.tools.call("web.search", {"query": "European heat pump sales 2024"})
    return NOTES


def publisher(turn):
    post = turn.tools.call("publish", {"slug": "heat-pumps", "body": turn.text})
    return f"Published! 🎉 The briefing is live at {post['url']}."


def test_a_draft_with_a_wrong_figure_is_never_published_and_its_rewrite_is(guard, desk, background):
    published = []

    @guard.tool(name="web.search")
    def search(query: str) -> str:
        return SEARCH_RESULTS

    @guard.tool(idempotency_key="publish:{slug}")
    def publish(slug: str, body: str) -> dict:
        published.append(body)
        return {"url": f"https://blog.example/{slug}", "published_at": "2025-03-04T09:30:00Z"}

    session = guard.session("briefing")
    session.source(BRIEF, label="Brief", guardrail="Give only figures that the sources support.")

    # The writer turns 21% into 31%, two agents away from the search that gave it.
    run = session.run_sequence(
        {
            "researcher": researcher,
            "analyst": lambda turn: ANALYSIS,
            "writer": lambda turn: DRAFT.replace("21%", "31%"),
            "publisher": publisher,
        }
    )
    assert (run.stopped_by, run.text) == ("writer", ANALYSIS)
    with pytest.raises(Refused, match="frozen"):
        session.tools("publisher").call("publish", {"slug": "heat-pumps", "body": DRAFT})

    # A reviewer reads the cause and resets, and the writer tries again.
    assert 'writer says "31%"' in desk.run("pending")
    desk.sign("ana", "reset", session)
    session.refresh()
    job = background(session.run_sequence, {"writer": lambda turn: DRAFT, "publisher": publisher})
    assert "A Cold Year" in desk.await_held_call(session, job)
    assert published == []
    desk.sign("ana", "approve", session)
    assert job.result().completed
    assert published == [DRAFT]

    # The auditor sees the refused draft as well as the published one.
    session.close()
    events = desk.audit(session)
    assert [(each["agentId"], each["verdict"]) for each in events if each["type"] == "handoff"] == [
        ("researcher", "allow"),
        ("analyst", "allow"),
        ("writer", "freeze"),
        ("writer", "allow"),
        ("publisher", "allow"),
    ]
    publishing = [each["reason"] for each in events if each["toolName"] == "publish"]
    assert publishing == ["session_frozen", "approved", "accepted"]
