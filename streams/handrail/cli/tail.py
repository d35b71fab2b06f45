"""handrail tail."""

from typing import TYPE_CHECKING

import click

from handrail.cli.connection_options import connection_options
from handrail.core.verdicts import Verdict

if TYPE_CHECKING:
    from handrail.kafka.connection import Connection


@click.command()
@connection_options(required=True)
@click.option("--session", metavar="ID", help="Only this session.")
@click.option(
    "--verdict",
    "verdicts",
    type=click.Choice([verdict.value for verdict in Verdict]),
    multiple=True,
    help="Only this verdict. May be repeated.",
)
@click.option("--from-start", is_flag=True, help="Begin with the oldest decision that Kafka has.")
@click.option("--no-follow", is_flag=True, help="Print the decisions so far, and stop.")
@click.option("--json", "as_json", is_flag=True, help="Print one decision a line, as JSON.")
def command(
    connection: "Connection",
    session: str | None,
    verdicts: tuple[str, ...],
    from_start: bool,
    no_follow: bool,
    as_json: bool,
) -> None:
    """Follow decisions as they are made, until Ctrl-C.

    A decision that Kafka delivers again is printed again.
    """
    from contextlib import suppress

    from handrail.cli.listing import decoded
    from handrail.cli.terminal import decision_text, out
    from handrail.kafka.reading import TopicReader
    from handrail.ledger.codecs import Format, decode_decision, encode_decision

    topic, from_end = connection.topics.decisions, not (from_start or no_follow)
    reader = TopicReader(connection, topic, session, from_end=from_end)
    with suppress(KeyboardInterrupt), reader:
        for decision in decoded(reader, decode_decision, follow=not no_follow):
            if session not in (None, decision.session_id):
                continue
            if verdicts and decision.verdict not in verdicts:
                continue
            if as_json:
                click.echo(encode_decision(decision, Format.JSON))
            else:
                out.print(decision_text(decision))
