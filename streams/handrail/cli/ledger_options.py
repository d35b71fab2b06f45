"""The options that the audit commands share, and how they show what they found."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from handrail.cli.connection_options import Command, connection_options
from handrail.errors import HandrailError
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.audit import Fault, Verification
    from handrail.kafka.connection import Connection

PIPE_BYTES = 1 << 30
_CHUNK_BYTES = 1 << 20
_FILTERS = {
    "after": ("TIME", "At this time or later: 2026-07-01, 2026-07-01T09:30+02:00, or 90d ago."),
    "before": ("TIME", "Before this time. A time with no zone is in UTC."),
    "agent": ("ID", "A handoff or a call by this agent."),
    "tool": ("NAME", "A call of this tool."),
    "verdict": ("VERDICT", "allow, reuse, hold, block or freeze."),
    "reviewer": ("NAME", "An order of this reviewer, or a call that spent their approval."),
    "type": ("TYPE", "An event of this type, such as approval."),
    "text": ("TEXT", "Anywhere in the session's ID or content, in any case."),
}

session_option = click.option(
    "--session", "session_id", metavar="ID", help="Only this session. The default is every one."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _file_or_archive(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    # A Path would fold a URL's two slashes into one.
    if text is None or "://" in text:
        return text
    return click.Path(exists=True, allow_dash=True, path_type=Path)(text, parameter, context)


def filter_options(function: Command) -> Command:
    """Gives the command `where`, a `Filter`."""

    @wraps(function)
    def with_filter(**options: Any) -> Any:
        from handrail.ledger.filters import Filter

        where = Filter(**{name: options.pop(name) for name in _FILTERS})
        return function(where=where, **options)

    for name, (metavar, text) in reversed(_FILTERS.items()):
        with_filter = click.option(f"--{name}", metavar=metavar, help=text)(with_filter)
    return with_filter


def source_options(function: Command) -> Command:
    """Gives the command a `source`: a ledger, an export, an archive or a `Connection`."""

    @click.argument("file", required=False, callback=_file_or_archive)
    @connection_options(required=False)
    @wraps(function)
    def with_source(
        file: Path | str | None, connection: "Connection | None", **options: Any
    ) -> Any:
        typed = click.get_current_context().get_parameter_source("brokers")
        if file is None and connection is None:
            raise click.UsageError("name a FILE, or give --brokers")
        if file is not None and typed is ParameterSource.COMMANDLINE:
            raise click.UsageError("name a FILE or give --brokers, but not both")
        if not isinstance(file, Path) or (str(file) != "-" and (file.is_file() or file.is_dir())):
            return function(source=file or connection, **options)
        # A pipe can be read only once, and some commands read their source twice. The copy has no
        # name, so it goes with this process, however that ends.
        with TemporaryFile(buffering=_CHUNK_BYTES) as copy:
            _copy_pipe(file, copy)
            return function(source=copy, **options)

    return with_source


def _copy_pipe(path: Path, copy: IO[bytes]) -> None:
    name = "the input" if str(path) == "-" else str(path)
    try:
        with click.open_file(path, "rb") as pipe:
            while chunk := pipe.read(_CHUNK_BYTES):
                if not copy.tell() and len(chunk) == _CHUNK_BYTES and b'"' not in chunk:
                    raise HandrailError(f"{name} is neither a ledger nor an export")
                if copy.tell() + len(chunk) > PIPE_BYTES:
                    raise HandrailError(
                        f"{name} is over {PIPE_BYTES:,} bytes, the limit for a pipe or a device; "
                        "save it to a file, and name that"
                    )
                copy.write(chunk)
        copy.flush()
    except OSError as error:
        raise HandrailError(f"cannot copy {name} to TMPDIR: {error.strerror}") from None


def checkpoint_options(function: Command) -> Command:
    """Gives the command `public_key`, `checkpoints` and `since`, as `audit.verify` takes them."""
    for option in (
        click.option(
            "--since",
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            help="An earlier checkpoint that you kept, which the latest must extend.",
        ),
        click.option(
            "--checkpoints",
            type=click.Path(exists=True, file_okay=False, path_type=Path),
            help="The folder that `handrail checkpoint` writes.",
        ),
        click.option(
            "--public-key",
            metavar="HEX",
            help="The signer's public key, as `handrail keygen` printed it.",
        ),
    ):
        function = option(function)
    return function


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from handrail.cli.terminal import progress

    with progress() as bar:
        task = bar.add_task(label, total=100)
        yield lambda done: bar.update(task, completed=100 * done)


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def extent(entries: int, sessions: int) -> str:
    return f"{counted(entries, 'entry', 'entries')} in {counted(sessions, 'session')}"


def print_json(value: object) -> None:
    from msgspec.json import Encoder

    click.echo(Encoder(decimal_format="number").encode(value))


def print_faults(faults: "tuple[Fault, ...]", count: int, *, err: bool = False) -> None:
    for fault in faults:
        click.secho(printable(str(fault)), fg="red", err=err)
    if count > len(faults):
        click.secho(f"and {count - len(faults):,} more", fg="red", err=err)


def print_unchecked(unchecked: Iterable[str], *, err: bool = False) -> None:
    for what in unchecked:
        click.secho(printable(f"Not checked: {what}."), fg="yellow", err=err)


def print_verification(result: "Verification", *, err: bool = False) -> None:
    print_faults(result.faults, result.fault_count, err=err)
    read = extent(result.entries, result.sessions)
    if not result.ok:
        summary = f"Verification failed: {counted(result.fault_count, 'fault')}; read {read}."
        click.secho(summary, fg="red", bold=True, err=err)
        return
    repeats = f", and dropped {counted(result.repeats, 'equal repeat')}" if result.repeats else ""
    click.secho(f"Verified {read}{repeats}.", fg="green", bold=True, err=err)
    if result.erased:
        erased = counted(result.erased, "session")
        click.echo(f"Reviewers have erased {erased}, whose chains remain.", err=err)
    if result.checkpoint:
        covered = counted(result.signed, "entry", "entries")
        click.echo(printable(f"Your key signed {covered}: {result.checkpoint}."), err=err)
    print_unchecked(result.unchecked, err=err)
