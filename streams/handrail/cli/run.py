"""`handrail run`: a file of events through a real worker."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from handrail.cli.connection_options import connection_options
from handrail.cli.judge_options import judge_options
from handrail.cli.policy_options import policy_option

if TYPE_CHECKING:
    from handrail.core.policy import Policy
    from handrail.kafka.connection import Connection


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@connection_options(required=False)
@policy_option
@judge_options
@click.option("--json", "as_json", is_flag=True, help="Print one decision a line, as JSON.")
@click.option(
    "--ledger",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the sessions' entries in this new file, for verify, replay and export.",
)
def command(
    file: Path,
    connection: "Connection | None",
    policy: "Policy",
    judge: str | None,
    as_json: bool,
    ledger: Path | None,
) -> None:
    """Publish a file of events, and print a final decision for each.

    FILE is JSON Lines or a JSON array, or - for standard input. Events are decided as if they came
    in the file's order. Dead letters go to standard error with their line numbers. The status is 0
    once every event is decided or dead-lettered, whatever the verdicts.

    Without --brokers, a broker, Redis and a worker are started for the run, and an event that is
    still held for a parent or a reviewer when the input ends times out at once. With --brokers,
    the workers' own policy and judge decide.
    """
    from handrail.cli.running.event_file import EventFile
    from handrail.cli.running.output import RunOutput
    from handrail.cli.running.pacing import Pacer
    from handrail.cli.running.runner import Runner
    from handrail.cli.running.saved_ledger import SavedLedger
    from handrail.cli.terminal import err
    from handrail.runtime.embedded.stack import Stack

    events = EventFile(file)
    with ExitStack() as resources:
        saved = resources.enter_context(closing(SavedLedger(ledger))) if ledger else None
        stack = None
        if connection is None:
            stack = Stack(policy, worker_args=["--judge", judge] if judge else [])
            connection = resources.enter_context(stack).connection
        elif policy.text or judge:
            err.print("With --brokers, the workers' own policy and judge decide.", style="yellow")
        pacer = Pacer(connection.topics, policy, policy_is_known=stack is not None)
        output = RunOutput(events.name, as_json=as_json)
        Runner(events, pacer, output, saved, connection, stack).run()
