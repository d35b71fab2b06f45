import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "openings"),
    [
        ("mcp_proxy", ["allow", "block", "allow", "reuse"]),
        ("langgraph_refund", ["paused:", "ran:", "stopped:"]),
        ("openai_agents_refund", ["paused:", "ran:", "stopped:"]),
    ],
)
def test_an_example_tells_its_story_with_no_api_key(name, openings, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    printed = subprocess.check_output([sys.executable, EXAMPLES / f"{name}.py"], text=True)
    assert [line.split()[0] for line in printed.splitlines()] == openings
