"""`make bench`: measure the worker, and print the tables of docs/performance.md."""

import subprocess
import sys
import time
from pathlib import Path

import click

from benchmarks.worker.parts import NEED_NO_KAFKA, PARTS
from benchmarks.worker.tables import Tables

FOLDER = Path(__file__).parent
OTHERS = sorted({path.stem for path in FOLDER.glob("[a-z]*.py")} - set(PARTS))


@click.command(
    help=f"""{__doc__}

    NAMES are the parts to run, by default: {", ".join(PARTS)}.

    These print their own tables, and run only when named: {", ".join(OTHERS)}."""
)
@click.argument("names", nargs=-1, type=click.Choice([*PARTS, *OTHERS]), metavar="[NAMES]...")
@click.option(
    "--brokers",
    envvar="HANDRAIL_TEST_BROKERS",
    show_envvar=True,
    help="A Kafka that may be given topics. The embedded broker cannot hold a backlog.",
)
@click.option("--toolkit-python", help="For in_process: a Python that already has the toolkit.")
def main(names, brokers, toolkit_python):
    parts = [name for name in PARTS if name in names or not names]
    if not brokers and (wanting := [name for name in parts if name not in NEED_NO_KAFKA]):
        raise click.UsageError(
            f"{', '.join(wanting)} need Apache Kafka; give --brokers, or name only other parts"
        )
    tables = Tables()
    try:
        for name in parts:
            began = time.monotonic()
            PARTS[name](tables, toolkit_python if name == "in_process" else brokers)
            print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    finally:
        print(tables.markdown(), flush=True)
    for name in (name for name in names if name in OTHERS):
        if status := subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]):
            sys.exit(status)


main()
