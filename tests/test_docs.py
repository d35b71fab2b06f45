"""Holds the manual to the product: its snippets run, and its commands and links exist."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from handrail.cli import main
from handrail.core.admission import admit
from handrail.core.events import EVENT_TYPES, Invalid
from handrail.core.limits import Limits
from handrail.core.policy import Policy
from handrail.core.verdicts import Reason

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def pages_with(*languages):
    # The tutorial's blocks are files that need each other, so it has a test of its own.
    pages = [page for page in PAGES if page != TUTORIAL and blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("python")
def test_the_python_snippets_run(page, tmp_path, request):
    script = tmp_path / "snippets.py"
    script.write_text("\n".join(blocks(page, "python")))
    environment = dict(os.environ)
    if "HANDRAIL_BROKERS" in script.read_text():
        connection = request.getfixturevalue("stack").connection
        environment |= {
            "HANDRAIL_BROKERS": connection.brokers,
            "HANDRAIL_PREFIX": connection.prefix,
        }
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_tutorial_can_be_followed_to_the_letter(tmp_path):
    shutil.copy(ROOT / "examples" / "chat.json", tmp_path)
    environment = {name: value for name, value in os.environ.items() if "HANDRAIL" not in name}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    steps = re.findall(r"(?:as `(\S+)`:\n\n)?```\w+\n(.*?)^```", TUTORIAL.read_text(), re.S | re.M)
    assert steps
    for file_name, text in steps:
        if file_name:
            (tmp_path / file_name).write_text(text)
            continue
        assert text.startswith("$ ")
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
            done = subprocess.run(
                ["sh", "-c", command], cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            # These two exit with 1 because they find what the tutorial sets out to show.
            finds_fault = command.startswith("handrail check ") or "--policy" in command
            assert done.returncode == int(finds_fault), (command, done.stdout, done.stderr)
            expected = ".*".join(map(re.escape, shown.strip().split("...")))
            assert re.fullmatch(expected, done.stdout.strip(), re.S), (command, done.stdout)


@pages_with("toml")
def test_the_policies_are_valid(page):
    assert all(Policy(text).digest for text in blocks(page, "toml"))


def test_the_events_are_valid():
    lines = [line for page in PAGES for text in blocks(page, "json") for line in text.splitlines()]
    events = [json.loads(line) for line in lines if re.fullmatch(r'{"type".*"session_id".*}', line)]
    events = [event for event in events if event["type"] in EVENT_TYPES]
    assert events
    assert not [event for event in events if isinstance(admit(event, Limits()), Invalid)]


def mistakes_in(words):
    command, context = main, click.Context(main)
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command, words = command.get_command(context, words[0]), words[1:]
        if command is None:
            return ["no such command"]
    known = {"--help", "--version"}
    known |= {name for p in command.params for name in (*p.opts, *p.secondary_opts)}
    own = words[: words.index("--")] if "--" in words else words
    return [word for word in own if word.startswith("--") and word.split("=")[0] not in known]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_flag_exists(page):
    shell = "\n".join(blocks(page, "sh", "bash", "console")).replace("\\\n", " ")
    lines = re.findall(r"(?:^|[ /(])handrail ([a-z][^|>&;#)\n]*)", shell, re.MULTILINE)
    lines += re.findall(r"`handrail ([a-z][^`]*)`", page.read_text())
    wrong = {line: mistakes_in(shlex.split(line, posix=False)) for line in lines}
    assert not {line: found for line, found in wrong.items() if found}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
        if not target.exists() or (anchor and anchor not in slugs):
            broken.append(f"{path}#{anchor}")
    assert not broken


def test_every_reason_is_explained():
    manual = (ROOT / "docs" / "events.md").read_text()
    assert not [reason for reason in Reason if f"`{reason}`" not in manual]


def test_the_architecture_names_only_files_that_exist():
    page = (ROOT / "docs" / "architecture.md").read_text()
    paths = re.findall(r"`((?!streams|tests|schemas|requirements)\w+/[\w/.]*)`", page)
    assert paths
    assert not [path for path in paths if not (ROOT / "streams" / "handrail" / path).exists()]


@pytest.mark.stream
def test_the_readme_shows_what_its_example_prints():
    command, shown = blocks(ROOT / "README.md", "console")[0].split("$ handrail ")[1].split("\n", 1)
    words = [sys.executable, "-m", "handrail", *command.split()]
    assert subprocess.run(words, cwd=ROOT, capture_output=True, text=True).stdout == shown
