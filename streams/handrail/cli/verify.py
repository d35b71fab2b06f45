"""handrail verify."""

from typing import Any

import click

from handrail.cli.ledger_options import (
    checkpoint_options,
    json_option,
    print_json,
    print_verification,
    progress_bar,
    session_option,
    source_options,
)


@click.command()
@session_option
@checkpoint_options
@json_option
@source_options
def command(as_json: bool, **options: Any) -> None:
    """Check that nothing in the ledger has been changed.

    FILE is a ledger in JSON Lines, a JSON export, or an archive's folder or URL; without one, the
    ledger topic is read. Hashes show a changed, dropped or reordered entry. With --public-key and a
    checkpoint, so do a cut tail, a deleted session and a history rewritten with fresh hashes.

    Exits 0 if all holds, 1 if not or if there are no entries, and 2 if the check could not run.
    """
    from handrail.audit import verify

    with progress_bar("Verifying") as progress:
        result = verify(progress=progress, **options)
    if as_json:
        print_json(result)
    else:
        print_verification(result)
    raise SystemExit(0 if result.ok else 1)
