"""The `--judge` flag, for every command that decides handoffs."""

import click

judge_options = click.option(
    "--judge",
    metavar="SPEC",
    envvar="HANDRAIL_JUDGE",
    show_envvar=True,
    help=(
        "The judge of the hybrid and semantic modes: local (the default), local:NAME_OR_FOLDER, "
        "openai, openai:BASE_URL or python:MODULE:NAME."
    ),
)
