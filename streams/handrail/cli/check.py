"""`handrail check`: judge a finished trace."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click
from rich.text import Text

from handrail.cli.connection_options import connection_options
from handrail.cli.judge_options import judge_options
from handrail.cli.policy_options import policy_option
from handrail.cli.terminal import VERDICT_STYLES, err, out, progress
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.core.policy import Policy
    from handrail.kafka.connection import Connection
    from handrail.traces import Report, Trace

_EXIT_STATUS = {"clean": 0, "blocked": 1, "unchecked": 2}
_STYLES = {
    **dict.fromkeys(("clean", "verified"), VERDICT_STYLES["allow"]),
    **dict.fromkeys(("blocked", "break"), VERDICT_STYLES["block"]),
    **dict.fromkeys(("unchecked", "downstream"), VERDICT_STYLES["hold"]),
    "evidence": "dim",
}
_NODES_SHOWN = 60


@click.command("check")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@policy_option
@click.option(
    "--block-at",
    type=click.Choice(["low", "medium", "high"]),
    help="The lowest severity that blocks, in place of the policy's.",
)
@click.option(
    "--mode",
    type=click.Choice(["deterministic", "hybrid", "semantic"]),
    help="Rules, rules and a judge, or a judge alone, in place of the policy's mode.",
)
@judge_options
@click.option(
    "--trace-id", metavar="ID", help="Which trace or transcript, if the file has several."
)
@click.option(
    "--source",
    metavar="TEXT",
    help="A transcript's missing prompt, or one in place of the outermost spans' input.",
)
@click.option("--guardrail", metavar="TEXT", help="The guardrail, in place of the trace's.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON.")
@click.option("--publish", is_flag=True, help="Also send the trace into the stream, as a session.")
@click.option("--session", metavar="ID", help="That session's ID, in place of the report's.")
@connection_options(required=False)
def command(
    file: str,
    policy: "Policy",
    block_at: str | None,
    mode: str | None,
    judge: str | None,
    trace_id: str | None,
    source: str | None,
    guardrail: str | None,
    as_json: bool,
    publish: bool,
    session: str | None,
    connection: "Connection | None",
) -> None:
    """Judge a finished run from its chat transcript or trace.

    FILE holds chat messages, an export of OpenTelemetry, Jaeger or Langfuse, or trace JSON. It may
    be - for standard input. Exits 0 if the run is clean, 1 if it is blocked, and 2 if it is
    unreadable or unchecked.
    """
    from handrail.traces import SeveralTraces, TraceError, check, limits, load_trace, read_trace

    if publish and connection is None:
        raise click.UsageError("--publish needs --brokers")
    if session and not publish:
        raise click.UsageError("--session is for --publish")
    try:
        if file == "-":
            data = sys.stdin.buffer.read(limits.FILE_BYTES + 1)
            trace = read_trace(data, trace_id=trace_id, source=source, guardrail=guardrail)
        else:
            trace = load_trace(file, trace_id=trace_id, source=source, guardrail=guardrail)
    except SeveralTraces as error:
        raise TraceError(f"{error} (with --trace-id)") from None
    report = check(trace, policy, block_at=block_at, mode=mode, judge=judge)
    if as_json:
        click.echo(report.to_json())
    else:
        out.print(Text("\n").join(_lines(report)))
    if publish and connection and report.status != "unchecked":
        _publish(trace, session or report.id, connection)
    elif publish:
        err.print("An unchecked trace is not published.")
    sys.exit(_EXIT_STATUS[report.status])


def _lines(report: "Report") -> Iterator[Text]:
    from handrail.core.wording import clipped

    shown = list(report.nodes)
    if len(shown) > _NODES_SHOWN:
        faults = [node for node in shown if node.state not in ("evidence", "verified")]
        shown = sorted(faults, key=lambda node: node.state == "downstream")[:_NODES_SHOWN]
    for node in shown:
        opening = clipped(" ".join((node.text or "")[:400].split()), 70)
        yield Text.assemble(
            (f"{node.state:<12}", _STYLES[node.state]),
            printable(f"{node.label}: {opening}"),
            (f"  [{printable(node.id)}]", "dim"),
        )
        remarks = [f"{finding.severity}: {finding.message}" for finding in node.findings]
        if not remarks and node.verdict != "allow" and node.reason != "no_source":
            remarks = [f"would {node.verdict}: {node.message}"]
        yield from (Text(f"{'':<14}{printable(remark)}") for remark in remarks)
    if left_out := len(report.nodes) - len(shown):
        yield Text(f"{left_out:,} nodes are not shown; --json has them all", "dim")
    yield from (Text(f"note: {printable(note)}") for note in report.notes)
    lead = "\n" if report.nodes else ""
    status = (f"{lead}{report.status}", _STYLES[report.status])
    yield Text.assemble(status, f": {printable(report.message)}")
    if any(node.state == "unchecked" and node.reason == "no_source" for node in report.nodes):
        yield Text("  Or give the prompt with --source.")
    for number, step in enumerate(report.recovery.steps if report.recovery else (), 1):
        yield Text(f"  {number}. {printable(step)}")


def _publish(trace: "Trace", session_id: str, connection: "Connection") -> None:
    import msgspec

    from handrail.client import Guard
    from handrail.traces.events import events_of

    verdicts: Counter[str] = Counter()
    with Guard(brokers=connection) as guard, progress() as bar:
        for event in bar.track(events_of(trace, session_id), description="Publishing"):
            # A first decision fixes the event's place in the log; a reviewer may take much longer.
            verdicts[guard.submit(msgspec.to_builtins(event), until="first").verdict] += 1
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.items())
    err.print(f"Published as the session {printable(session_id)}: {tally}.")
