"""Every name that a user's program may depend on, against the list of those that were released."""

import inspect
import subprocess
import sys
from enum import Enum
from importlib import import_module
from pathlib import Path

import click

from handrail.cli import main
from handrail.core.detector_rules import RULES
from handrail.core.fold import Undecided
from handrail.core.verdicts import Reason
from handrail.kafka.topics import Topics
from handrail.web.routes import OPERATIONS

RELEASED = Path(__file__).parent.parent / "golden" / "public-surface.txt"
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
# Other packages of Handrail call these, which is why they have no underscore.
UNPROMISED = {"aiokafka_options", "librdkafka_options", "failure", "caller_with", "deliver"}
UNPROMISED |= {"add_worker", "data_dir", "dropped", "shared_out", "wait_ready"}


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
    members = {name: getattr(kind, name) for name in names - UNPROMISED}
    return [
        f".{name}{parameters_of(member) if inspect.isroutine(member) else ''}"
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
        *(f"dead-letter {cause}" for cause in Undecided),
        *(f"rule {rule}" for rule in RULES),
    }


def test_nothing_that_was_released_is_gone():
    assert not set(RELEASED.read_text().splitlines()) - surface()


def test_nothing_becomes_public_by_accident():
    assert not surface() - set(RELEASED.read_text().splitlines())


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
