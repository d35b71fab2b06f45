"""Which call an approval or a refusal is for: one that is held, or one that is spelled out."""

from typing import TYPE_CHECKING

import click

from handrail.cli.connection_options import Command
from handrail.cli.orders.showing import show_call, show_scope
from handrail.cli.orders.signing import OrderSigner
from handrail.errors import HandrailError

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
