"""Every name that the docs show, against the list of those that were released.

To add to the list: `python -m tests.release.test_public_surface > tests/golden/public-surface.txt`.
"""

import inspect
import re
import subprocess
import sys
from enum import Enum
from importlib import import_module
from pathlib import Path

import click

from handrail.cli import main
from handrail.core.detector_rules import RULES
from handrail.core.fold import DeadLetterCause
from handrail.core.verdicts import Reason
from handrail.kafka.topics import Topics
from handrail.web.routes import OPERATIONS

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests" / "golden" / "public-surface.txt"
MODULES = (
    "handrail",
    "handrail.audit",
    "handrail.client",
    "handrail.embedded",
    "handrail.integrations.langgraph",
    "handrail.integrations.openai_agents",
    "handrail.judges",
    "handrail.traces",
    "handrail.web",
)
# Users are given these and never construct them.
MADE_BY_HANDRAIL = ("handrail.client.", "handrail.audit.History", "handrail.Verdict")


def shown_in_the_docs():
    """Every word that the manual sets as code, or that an example uses."""
    pages = [path.read_text() for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))]
    code = [span for page in pages for span in re.findall(r"```.*?```|`[^`]+`", page, re.DOTALL)]
    code += [path.read_text() for path in (ROOT / "examples").glob("*.py")]
    return set(re.findall(r"\w+", " ".join(code)))


def parameters_of(function):
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else 0)
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(bare)).replace("=0", "?")


def members_of(kind):
    if issubclass(kind, Enum):
        return [f".{member.name}" for member in kind]
    own = [base for base in kind.__mro__ if base.__module__.startswith("handrail")]
    names = {name for base in own for name in vars(base) if not name.startswith("_")}
    members = {name: getattr(kind, name) for name in names}
    return [
        f".{name}{parameters_of(member) if callable(member) and inspect.isroutine(member) else ''}"
        for name, member in members.items()
    ]


def python_names():
    described = set()
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if value in described:
                yield path
                continue
            described.add(value)
            maker = value.__init__ if inspect.isclass(value) else value
            called = inspect.isfunction(maker) and not path.startswith(MADE_BY_HANDRAIL)
            yield path + (parameters_of(maker) if called else "")
            if inspect.isclass(value):
                yield from (path + member for member in members_of(value))


def command_lines(command=main, path="handrail"):
    arguments = [each.name.upper() for each in command.params if isinstance(each, click.Argument)]
    yield " ".join((path, *arguments))
    for option in command.params:
        if isinstance(option, click.Option):
            variable = f" ${option.envvar}" if option.envvar else ""
            yield from (f"{path} {flag}{variable}" for flag in option.opts + option.secondary_opts)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from command_lines(command.get_command(context, name), f"{path} {name}")


def surface():
    return {
        *(f"python {name}" for name in python_names()),
        *(f"command {line}" for line in command_lines()),
        *(f"route {operation.method} {operation.path}" for operation in OPERATIONS),
        *(f"topic {topic}" for topic in Topics().all),
        *(f"reason {reason}" for reason in Reason),
        *(f"dead-letter {cause}" for cause in DeadLetterCause),
        *(f"rule {rule}" for rule in RULES),
    }


def documented_surface():
    shown = shown_in_the_docs()
    return {
        line
        for line in surface()
        if not line.startswith("python ") or line.partition("(")[0].rpartition(".")[2] in shown
    }


def test_nothing_that_was_released_is_gone():
    assert not set(RELEASED.read_text().splitlines()) - surface()


def test_nothing_becomes_public_by_accident():
    assert not documented_surface() - set(RELEASED.read_text().splitlines())


def test_importing_and_asking_for_help_load_neither_faust_nor_a_model():
    script = (
        "import sys, handrail, handrail.cli; handrail.Guard\n"
        "handrail.cli.main(['--help'], standalone_mode=False)\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "Operate" in done.stdout
    assert not {"faust", "torch", "transformers"} & set(done.stderr.split())


if __name__ == "__main__":
    print(*sorted(documented_surface()), sep="\n")
