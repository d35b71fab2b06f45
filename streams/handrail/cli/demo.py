"""`handrail demo`: a short story, played through a real worker."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from handrail.core.decisions import Decision


@click.command()
@click.pass_context
def command(context: click.Context) -> None:
    """Play a short story through a real worker.

    A broker, Redis and a worker are started for it, with no Docker and no Java, and nothing is
    left behind.
    """
    from handrail import audit
    from handrail.cli.terminal import err, out
    from handrail.client import Guard, Reviewer, story
    from handrail.core.policy import Policy
    from handrail.runtime.embedded.stack import Stack

    reviewer = Reviewer.generate()
    err.print("Starting a Kafka-protocol broker, Redis and a worker...", style="dim")
    with (
        Stack(Policy(story.policy_text(reviewer.public_key))) as stack,
        Guard(brokers=stack.connection) as guard,
    ):
        refunds = story.play(guard, reviewer, _tell)
        verification = audit.verify(stack.connection)
    _tell("The ledger holds every step", None)
    if not verification.ok:
        out.print(f"  It does not verify: {verification.faults[0]}", style="bold red")
        context.exit(1)
    out.print(
        f"  {verification.entries} entries in {verification.sessions} sessions: "
        "every hash is verified.",
        style="green",
    )
    out.print(f"  The refund ran {'once' if refunds == 1 else f'{refunds} times'}.")
    out.print("\nNext: `handrail run FILE` for your own events, or `handrail dev`.", style="dim")


def _tell(step: str, decision: "Decision | None") -> None:
    from rich.text import Text

    from handrail.cli.terminal import VERDICT_STYLES, out
    from handrail.printable import printable

    if decision is None:
        out.print(f"\n{step}", style="bold")
        return
    verdict = (f"  {decision.verdict:<6}  ", VERDICT_STYLES[decision.verdict])
    out.print(Text.assemble(verdict, step))
    if decision.result is not None:
        out.print(f'          the stored result: "{printable(decision.result)}"', style="dim")
    elif decision.reason != "accepted":
        out.print(f"          {printable(decision.message)}", style="dim")
