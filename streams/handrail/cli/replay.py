"""handrail replay."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from handrail.cli.ledger_options import (
    counted,
    extent,
    json_option,
    print_faults,
    print_json,
    print_unchecked,
    progress_bar,
    session_option,
    source_options,
)
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.audit import Change, Replay
    from handrail.ledger.reader import Source


@click.command()
@session_option
@click.option(
    "--policy",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Show which decisions this policy would change, in place of comparing bytes.",
)
@click.option(
    "--redetect",
    is_flag=True,
    help="Show which decisions today's detector would change, in place of comparing bytes.",
)
@click.option(
    "--allow-other-engines",
    is_flag=True,
    help="Pass even if a newer release wrote some entries, which can then only be verified.",
)
@json_option
@source_options
def command(
    source: "Source",
    session_id: str | None,
    policy: Path | None,
    redetect: bool,
    allow_other_engines: bool,
    as_json: bool,
) -> None:
    """Decide every past event again, and compare with the ledger.

    With --brokers the log is folded again. FILE, a ledger, an export or an archive, is
    replayed from the events that it holds. No detector, judge or Redis is needed, and nothing is
    written.

    Exits 0 if the ledger comes out byte for byte (with --policy or --redetect: if no decision
    would change), 1 if not, and 2 if the replay could not run.
    """
    from handrail.audit import replay

    if policy is not None or redetect:
        raise SystemExit(0 if _try_out(source, session_id, policy, redetect, as_json) else 1)
    with progress_bar("Replaying") as progress:
        result = replay(
            source, session_id, allow_other_engines=allow_other_engines, progress=progress
        )
    if as_json:
        print_json(result)
    else:
        _print_replay(result)
    raise SystemExit(0 if result.ok else 1)


def _print_replay(result: "Replay") -> None:
    from handrail.core.entries import ENGINE

    print_faults(result.faults, result.fault_count)
    same = extent(result.entries, result.sessions)
    if result.faults:
        click.secho(f"Replay failed: {counted(result.fault_count, 'fault')}.", fg="red", bold=True)
    elif result.entries:
        click.secho(f"Replayed {same}: the same, byte for byte.", fg="green", bold=True)
    if result.other_engine:
        versions = ", ".join(map(str, sorted(result.engines)))
        entries = counted(result.other_engine, "entry", "entries")
        click.echo(
            f"Verified, but not decided again: {entries} from engine {versions}; "
            f"this release has engine {ENGINE}."
        )
        if not result.ok and not result.faults:
            advice = "Replay with the newer release, or pass over them with --allow-other-engines."
            click.secho(advice, fg="yellow")
    if result.erased:
        entries = counted(result.erased, "entry", "entries")
        click.echo(f"Verified, but not decided again: {entries} of erased sessions.")
    if result.pending:
        pending = counted(result.pending, "entry", "entries")
        click.echo(f"The log is ahead of the ledger by {pending}, which workers have yet to write.")
    print_unchecked(result.unchecked)


def _try_out(
    source: "Source", session_id: str | None, path: Path | None, redetect: bool, as_json: bool
) -> bool:
    from handrail.audit import WhatIf
    from handrail.core.policy import Policy

    policy = None if path is None else Policy.load(path)
    tally: Counter[str] = Counter()
    with progress_bar("Replaying") as progress:
        trial = WhatIf(source, policy, session_id, redetect=redetect, progress=progress)
        for change in trial:
            tally[_shift(change)] += 1
            if as_json:
                print_json(change)
            else:
                _print_change(change)
    print_faults(trial.faults, trial.fault_count, err=as_json)
    unknown = sum(count for shift, count in tally.items() if shift.endswith("unknown"))
    if trial.events:
        summary = (
            f"Of {counted(trial.events, 'decision')} in {counted(trial.sessions, 'session')}, "
            f"{tally.total() - unknown:,} would change, and {unknown:,} cannot be known."
        )
        click.secho(summary, bold=True, err=as_json)
    for shift, count in tally.most_common():
        click.echo(f"{count:>8,}  {shift}", err=as_json)
    if trial.other_engine:
        sessions = counted(trial.other_engine, "session")
        note = f"Another engine version decided {sessions}; a change there may be the engine's."
        click.secho(note, fg="yellow", err=as_json)
    return not tally and not trial.fault_count


def _shift(change: "Change") -> str:
    after = "unknown" if change.needs else change.after.verdict if change.after else "dead letter"
    return f"{change.before.verdict} -> {after}"


def _print_change(change: "Change") -> None:
    from rich.text import Text

    from handrail.cli.terminal import VERDICT_STYLES, out

    why = change.after.message if change.after else "the session would be full"
    if change.needs:
        why = f"it would need {change.needs}, which was never recorded"
    remarks = [change.after.reason] if change.after else []
    remarks += ["a knock-on effect"] if change.knock_on else []
    remarks += ["supposing that the unknown went as it did"] if change.supposed else []
    style = VERDICT_STYLES[change.after.verdict] if change.after else "bold yellow"
    out.print(
        Text.assemble(
            (f"{_shift(change):<17}", "dim" if change.knock_on else style),
            (printable(f"  {change.session_id}/{change.event_id}  "), "dim"),
            printable(why),
            (f"  [{'; '.join(remarks)}]" if remarks else "", "dim"),
        )
    )
