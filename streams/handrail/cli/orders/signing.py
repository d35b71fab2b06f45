"""What each reviewer's command needs: the key, the session's ledger, and a way to publish."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from handrail.cli.connection_options import Command, connection_options
from handrail.errors import HandrailError
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.client import Pending
    from handrail.core.decisions import Decision
    from handrail.core.entries import Entry
    from handrail.core.policy import Policy
    from handrail.kafka.connection import Connection

_OPTIONS = (
    click.argument(
        "file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
    ),
    click.option(
        "--key",
        required=True,
        envvar="HANDRAIL_KEY",
        show_envvar=True,
        type=click.Path(dir_okay=False, path_type=Path),
        help="Your private key, from `handrail keygen`.",
    ),
    click.option("--session", "session_id", required=True, metavar="ID", help="The session."),
    click.option("--note", help="Your reason. The ledger keeps it, and the agent may be told it."),
    click.option(
        "--expires-in",
        "lifetime_seconds",
        type=float,
        default=900,
        show_default=True,
        metavar="SECONDS",
        help="How long the token lasts.",
    ),
    click.option(
        "--deployment",
        envvar="HANDRAIL_DEPLOYMENT",
        show_envvar=True,
        metavar="NAME",
        help='The policy\'s `deployment`. It is looked up, but with --print it is "default".',
    ),
    click.option("--print", "offline", is_flag=True, help="Print the token, and reach no broker."),
    click.option("--yes", "-y", "assured", is_flag=True, help="Do not ask before signing."),
    click.option("--json", "as_json", is_flag=True, help="Print the order's decision as JSON."),
)


def signer_options(function: Command) -> Command:
    """Gives the command a `signer`."""

    @wraps(function)
    def with_signer(**options: Any) -> Any:
        names = ("key", "session_id", "note", "lifetime_seconds", "deployment")
        given = {name: options.pop(name) for name in (*names, "offline", "assured", "as_json")}
        file, connection = options.pop("file"), options.pop("connection")
        typed = click.get_current_context().get_parameter_source("brokers")
        if file is not None and typed is ParameterSource.COMMANDLINE:
            raise click.UsageError("name a FILE or give --brokers, but not both")
        return function(signer=OrderSigner(ledger=file or connection, **given), **options)

    decorated = connection_options(required=False)(with_signer)
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


class OrderSigner:
    def __init__(
        self,
        *,
        key: Path,
        session_id: str,
        note: str | None,
        lifetime_seconds: float,
        deployment: str | None,
        ledger: "Connection | Path | None",
        offline: bool,
        assured: bool,
        as_json: bool,
    ) -> None:
        from handrail.client import Reviewer

        if ledger is None and not offline:
            raise click.UsageError(
                "give --brokers, or a running proxy's ledger FILE, to publish the order; or "
                "--print for its token"
            )
        if offline and as_json:
            raise click.UsageError("--print writes only the token, so it does not go with --json")
        self.reviewer = Reviewer.load(key, deployment)
        self.session_id = session_id
        self.offline, self.assured = offline, assured
        self._terms = {"note": note, "lifetime_seconds": lifetime_seconds}
        self.ledger, self.as_json = ledger, as_json

    @cached_property
    def pending(self) -> "Pending":
        from handrail.core.wording import quoted
        from handrail.ledger.projections import PendingWork

        if not self.entries:
            raise HandrailError(f"the ledger holds no session {quoted(self.session_id)}")
        if self._damage:
            raise HandrailError(f"{self._damage[0]}; run `handrail verify`")
        return PendingWork(self.entries).pending()

    def latest_entry_of(self, event_id: str) -> "Entry | None":
        return next((e for e in reversed(self.entries) if e.header.event_id == event_id), None)

    def confirm(self, question: str, *, unattended: str | None = None) -> None:
        """Ask, if there is a person to ask. If not, `unattended` is why that will not do."""
        if unattended and not self.assured and not sys.stdin.isatty():
            raise HandrailError(unattended)
        if not self.assured and not self.offline and sys.stdin.isatty():
            click.confirm(question, abort=True, err=True)

    def issue(self, sign: Callable[..., str], *subject: Any) -> None:
        """Sign, and print or publish. The status is 1 if the order is refused."""
        if self.offline:
            click.echo(sign(*subject, **self._terms))
            return
        from handrail.cli.ledger_options import print_json
        from handrail.cli.terminal import decision_text, out

        decision = self._present(self.token(sign, *subject))
        print_json(decision) if self.as_json else out.print(decision_text(decision))
        if decision.verdict == "block":
            click.get_current_context().exit(1)

    def token(self, sign: Callable[..., str], *subject: Any) -> str:
        self.reviewer.deployment = self.reviewer.deployment or self._deployment()
        return sign(*subject, **self._terms)

    def _present(self, token: str) -> "Decision":
        from handrail.client import Guard
        from handrail.integrations.mcp import reviewer_socket

        if isinstance(self.ledger, Path):
            return reviewer_socket.present(self.ledger, token)
        with Guard(brokers=self.ledger) as guard:
            return guard.present(token)

    @cached_property
    def entries(self) -> list["Entry"]:
        from handrail.ledger.reader import LedgerReader

        assert self.ledger is not None
        # A damaged ledger must not keep a reviewer from stopping a session.
        self._damage: list[HandrailError] = []
        with LedgerReader(self.ledger, self.session_id, self._damage.append) as ledger:
            return list(ledger.read(growing=True))

    def _deployment(self) -> str:
        """That of the session's latest policy, or else of the workers' latest."""
        from handrail.core.policy import PolicyError, stored_policy
        from handrail.kafka.reading import TopicReader
        from handrail.ledger.projections import OpenWork

        if any(entry.policy_text for entry in self.entries):
            return OpenWork(self.entries).policy.tables.deployment
        if not self.entries:
            warning = f'The session "{self.session_id}" has no event yet; check its ID.'
            click.secho(printable(warning), fg="yellow", err=True)
        assert self.ledger is not None
        if isinstance(self.ledger, Path):
            return latest_policy_in(self.ledger).tables.deployment
        latest = (0, 0, "default")
        with TopicReader(self.ledger, self.ledger.topics.policies) as reader:
            for record in reader.read():
                with suppress(PolicyError, UnicodeDecodeError):
                    tables = stored_policy(record.value.decode()).tables
                    latest = max(latest, (tables.revision, record.timestamp, tables.deployment))
        return latest[2]


def latest_policy_in(ledger: Path) -> "Policy":
    from handrail.core.policy import stored_policy
    from handrail.ledger.reader import LedgerReader

    text = ""
    with LedgerReader(ledger, on_damage=lambda damage: None) as reader:
        for entry in reader.read(growing=True):
            text = entry.policy_text or text
    return stored_policy(text)
