"""Reading an export.

All that an export says is a function of its entries. So it is checked by verifying those, making
the export again from them, and comparing the two.
"""

from codecs import BOM_UTF8
from collections.abc import Iterator
from io import SEEK_END, BufferedIOBase
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from handrail.audit.exports import EXPORT_FORMAT, Export, make_export
from handrail.audit.faults import Fault
from handrail.audit.lineage import Graph, NotFound
from handrail.core.canonical import AmbiguousJson, OverLimit, canonical, load_exact
from handrail.core.limits import Limits
from handrail.core.wording import clipped, quoted
from handrail.errors import HandrailError
from handrail.ledger.archives import is_archive
from handrail.ledger.reader import Source

_SNIFFED_BYTES = 1 << 16
_LARGEST_BYTES = 1 << 30
_ROOMY = Limits(json_depth=210, json_values=2**40)


class BadExport(HandrailError):
    """A file that begins as an export does, but is not one."""


class ExportFile:
    """An export as it was found, before anything in it is trusted. Raises BadExport."""

    def __init__(self, file: BufferedIOBase, name: str) -> None:
        self.name = name
        if file.seek(0, SEEK_END) > _LARGEST_BYTES:
            raise BadExport(f"{self.name} is over 1 GiB, which no export is")
        file.seek(0)
        try:
            self._written = load_exact(file.read().decode("utf-8-sig"))
            # An escape can spell half of a surrogate pair, which has no UTF-8 to hash.
            msgspec.json.encode(self._written)
            form = self._written.get("format") if isinstance(self._written, dict) else None
            if isinstance(form, int) and form > EXPORT_FORMAT:
                raise BadExport(f"{self.name} is in format {form}, which needs a later release")
            self.export = msgspec.convert(self._written, Export)
        except (ValueError, AmbiguousJson, RecursionError) as error:
            cause = clipped(str(error), 300)
            raise BadExport(f"{self.name} is neither JSON Lines nor an export: {cause}") from None

    def difference(self) -> Fault | None:
        """The first thing that the export says and its entries do not."""
        export = self.export
        try:
            again = make_export(
                Graph(export.ledger()),
                exported_at=export.exported_at,
                verified=export.verified,
                event_id=export.event_id,
                redact=export.redacted,
                proof=export.proof,
                salts=export.salts(),
            )
            found = next(_differences(load_exact(again.encode().decode()), self._written), None)
        except (NotFound, AmbiguousJson, OverLimit, UnicodeError) as error:
            return Fault(str(error), self.name)
        if found:
            path, expected, actual = found
            problem = f"{path.lstrip('.')} is not what the entries say"
            return Fault(problem, self.name, expected=expected, actual=actual)
        for exported in export.entries:
            if exported.content is not None and not exported.content:
                return Fault("its content has been removed", self.name, export.session_id)
        if not export.verified:
            return Fault("the export was made from a ledger that did not verify", self.name)
        return None


def export_in(source: Source) -> ExportFile | None:
    """None unless the source is a file that holds an export."""
    if isinstance(source, BufferedIOBase):
        return _export_in(source, "input")
    if not isinstance(source, str | PathLike) or is_archive(source):
        return None
    path = Path(source)
    try:
        if path.is_fifo() or path.is_char_device():
            raise HandrailError(f"{source} is a pipe or a device; save it to a file, and name that")
        with path.open("rb") as file:
            return _export_in(file, path.name)
    except OSError as error:
        raise HandrailError(f"cannot read {source}: {error.strerror}") from None


def _export_in(file: BufferedIOBase, name: str) -> ExportFile | None:
    file.seek(0)
    opening = file.read(_SNIFFED_BYTES).removeprefix(BOM_UTF8).lstrip()
    # A ledger's line is a whole entry. An export is indented, or else opens with its own member.
    first_line = opening.partition(b"\n")[0].strip()
    first_member = first_line[1:].lstrip().partition(b":")[0].strip(b'" ').decode(errors="replace")
    if first_line == b"{" or first_member in Export.__struct_encode_fields__:
        return ExportFile(file, name)
    return None


def _differences(expected: Any, actual: Any, path: str = "") -> Iterator[tuple[str, str, str]]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for name in expected | actual:
            inner = f"{path}.{name if name.isidentifier() else quoted(name)}"
            if name in expected and name in actual:
                yield from _differences(expected[name], actual[name], inner)
            else:
                yield (inner, "a value", "none") if name in expected else (inner, "none", "a value")
    elif isinstance(expected, list) and isinstance(actual, list):
        for index, pair in enumerate(zip(expected, actual, strict=False)):
            yield from _differences(*pair, f"{path}[{index}]")
        if len(expected) != len(actual):
            yield path, f"{len(expected)} items", str(len(actual))
    # Python takes true for 1.
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield path, *(clipped(canonical(value, _ROOMY), 200) for value in (expected, actual))  # type: ignore[misc]
