"""handrail dead-letters."""

from typing import TYPE_CHECKING

import click

from handrail.cli.connection_options import connection_options
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.kafka.connection import Connection
    from handrail.ledger.dead_letters import DeadLetter

_SHOWN_BYTES = 160


@click.command()
@connection_options(required=True)
@click.option("--session", metavar="ID", help="Only this session's.")
@click.option("--follow", is_flag=True, help="Go on printing new ones, until Ctrl-C.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print one a line as JSON, its value in base64."
)
def command(connection: "Connection", session: str | None, follow: bool, as_json: bool) -> None:
    """List the records that got no decision, and why."""
    from contextlib import suppress

    from handrail.cli.listing import decoded
    from handrail.kafka.reading import TopicReader
    from handrail.ledger.codecs import Format, decode_dead_letter, encode_dead_letter

    seen: set[tuple[str, int, int]] = set()
    reader = TopicReader(connection, connection.topics.dead_letters)
    with suppress(KeyboardInterrupt), reader:
        for letter in decoded(reader, decode_dead_letter, follow=follow):
            # A worker that restarts may write the same record's letter again.
            origin = (letter.topic, letter.partition, letter.offset)
            if origin not in seen and session in (None, letter.session_id):
                seen.add(origin)
                click.echo(encode_dead_letter(letter, Format.JSON) if as_json else _text(letter))
    click.echo(f"dead letters: {len(seen):,}", err=True)


def _text(letter: "DeadLetter") -> str:
    from handrail.cli.listing import moment

    place = f"{letter.topic} partition {letter.partition} offset {letter.offset}"
    lines = [f"{moment(letter.received_at)}  {letter.cause}  {place}", letter.message]
    if letter.session_id is not None:
        lines.append(f"event: {letter.session_id}/{letter.event_id}")
    if value := letter.value:
        more = "…" if len(value) > _SHOWN_BYTES else ""
        lines.append(f"value: {value[:_SHOWN_BYTES].decode(errors='backslashreplace')}{more}")
    return "\n    ".join(map(printable, lines))
