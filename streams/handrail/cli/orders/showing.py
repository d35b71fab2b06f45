"""What a reviewer is shown. Nothing is cut short, since a signature covers all of it."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.client import PendingCall, PendingFreeze, Scope

_ONE_LINE_CHARACTERS = 80


def show_call(call: "PendingCall", *, err: bool = False) -> None:
    held = not call.decision.final
    approvals = f"{len(call.approved_by)} of {call.quorum}"
    if call.approved_by:
        approvals += f" ({', '.join(call.approved_by)})"
    rows = {
        "session": call.session_id,
        "call": call.call_id,
        "agent": call.agent_id,
        "server": call.server,
        "tool": call.tool,
        "input": call.input,
        "approvals": approvals if held else None,
        "approvers": ", ".join(call.approvers) or "nobody" if held else None,
        "held until" if held else "lease until": utc_time(call.decision.expires_at or 0),
    }
    _show(rows, err)


def show_scope(scope: "Scope") -> None:
    from handrail.client.reviewer import canonical_input

    rows = {
        "session": scope.session_id,
        "call": scope.call_id,
        "server": scope.server,
        "tool": scope.tool,
        "input": canonical_input(scope.input),
    }
    _show(rows, True)


def show_freeze(freeze: "PendingFreeze", *, whole: bool = False, err: bool = False) -> None:
    decision = freeze.decision
    rows: dict[str, str | None] = {
        "session": freeze.session_id,
        "cause": decision.message,
        "also ends": "\n".join(earlier.message for earlier in freeze.earlier) or None,
        "freeze hash": decision.entry_hash,
    }
    if whole and (packet := decision.recovery):
        rows |= {"rejected": packet.rejected_text, "goes back to": packet.last_verified_text}
    _show(rows, err)


def utc_time(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds // 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _show(rows: dict[str, str | None], err: bool) -> None:
    from msgspec.json import format as format_json

    for name, value in rows.items():
        if value is None:
            continue
        # Only a stage's text is broken into lines: in an ID, a line feed could hide a difference.
        lines = value.split("\n") if name in ("also ends", "rejected", "goes back to") else [value]
        if name == "input" and len(value) > _ONE_LINE_CHARACTERS:
            lines = format_json(value).split("\n")
        shown = f"\n{' ' * 16}".join(map(printable, lines))
        click.echo(f"  {click.style(f'{name:<12}', dim=True)}  {shown}", err=err)
