"""The `handrail` command. Each subcommand is the `command` of the module of its name."""

import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from handrail.errors import HandrailError
from handrail.printable import printable

_SECTIONS = {
    "Try it": ("demo", "run", "dev", "check", "eval"),
    "Review": ("keygen", "pending", "approve", "reject", "freeze", "reset", "settle"),
    "Audit": ("sessions", "show", "verify", "replay", "checkpoint", "export"),
    "Forget": ("erase", "archive"),
    "Connect": ("proxy", "serve"),
    "Operate": (
        "worker",
        "topics",
        "schemas",
        "keys",
        "policy",
        "doctor",
        "tail",
        "dead-letters",
        "leases",
    ),
}


class _Failure(click.ClickException):
    # Exit status 1 is kept for a check that ran and found fault.
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f".{cmd_name.replace('-', '_')}", __name__).command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{n:<12}", c.get_short_help_str(80)) for n, c in commands.items() if c]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HandrailError as error:
            raise _Failure(printable(str(error), lines=True)) from None


@click.group(
    "handrail",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="handrail")
def main() -> None:
    """Guard multi-agent AI runs on Kafka. Start with `handrail demo`."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
