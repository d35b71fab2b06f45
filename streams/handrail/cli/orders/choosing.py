"""Which call an approval or a refusal is for: one that is held, or one that is spelled out."""

from typing import TYPE_CHECKING

import click

from handrail.cli.connection_options import Command
from handrail.cli.orders.showing import show_call, show_scope, utc_time
from handrail.cli.orders.signing import OrderSigner
from handrail.errors import HandrailError
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.client import PendingCall, Scope

_OPTIONS = (
    click.option("--call", "call_id", metavar="ID", help="The call, as `handrail pending` has it."),
    click.option("--tool", metavar="NAME", help="The tool."),
    click.option("--input", "arguments", metavar="JSON", help="The tool's exact arguments."),
    click.option("--server", metavar="NAME", help="The tool's server, if the call names one."),
)


def call_options(function: Command) -> Command:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def spelled_out(
    signer: OrderSigner,
    call_id: str | None,
    tool: str | None,
    arguments: str | None,
    server: str | None,
) -> "Scope | None":
    from handrail.client import Scope

    if tool is None or arguments is None:
        if signer.offline or arguments is not None:
            needs = "--print needs --tool and --input" if signer.offline else "--input needs --tool"
            raise click.UsageError(needs)
        return None
    scope = Scope(signer.session_id, tool, arguments, server, call_id)
    if not signer.offline:
        show_scope(scope)
    return scope


def held(
    signer: OrderSigner, call_id: str | None, tool: str | None, server: str | None
) -> "PendingCall":
    from handrail.core.wording import quoted

    calls = [
        call
        for call in signer.pending.calls
        if call_id in (None, call.call_id)
        and tool in (None, call.tool)
        and server in (None, call.server)
    ]
    if not calls and call_id is not None:
        _refuse_if_decided(signer, call_id)
    if not calls:
        which = "such call" if signer.pending.calls else "call"
        raise HandrailError(
            f"session {quoted(signer.session_id)} holds no {which} for approval; "
            "see `handrail pending`"
        )
    for call in calls:
        show_call(call, err=True)
        click.echo(err=True)
    if len(calls) > 1:
        raise HandrailError(f"{len(calls)} calls are held; name one with --call")
    return calls[0]


def _refuse_if_decided(signer: OrderSigner, call_id: str) -> None:
    """Such an order is refused as the workers would refuse it, with the status 1."""
    from handrail.core.wording import quoted

    entry = signer.latest_entry_of(call_id)
    if entry is not None and entry.header.type == "tool_call" and entry.header.verdict != "hold":
        when = utc_time(entry.header.time)
        cause = f"the call {quoted(call_id)} was already decided at {when}: {entry.message}"
        raise click.ClickException(printable(cause))
