"""Finding sessions: through the index where there is one, and otherwise by reading the source."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from msgspec import Struct
from msgspec.json import Decoder, Encoder

from handrail.audit.export_files import export_in
from handrail.audit.verifying import Progress
from handrail.core.entries import Entry
from handrail.core.verdicts import Verdict
from handrail.kafka.connection import Connection
from handrail.ledger.disk_map import DiskBackedMap
from handrail.ledger.filters import Filter
from handrail.ledger.index.catalogue import open_catalogue
from handrail.ledger.index.database import IndexUnusable
from handrail.ledger.index.offsets import Selection
from handrail.ledger.projections import SessionSummary
from handrail.ledger.reader import LedgerDamage, LedgerReader, Source

_FETCHED_SESSIONS = 5_000
"""With more to read than this, the whole ledger is read: their offsets would take much memory."""

OnDamage = Callable[[LedgerDamage], None] | None


class _Tally(Struct, array_like=True):
    summary: SessionSummary
    has_entry: bool = False
    has_text: bool = False


_pack, _unpack = Encoder().encode, Decoder(_Tally).decode


def sessions(
    source: Source,
    where: Filter | None = None,
    *,
    progress: Progress | None = None,
    on_damage: OnDamage = None,
) -> Iterator[SessionSummary]:
    """The sessions that match, in the order of their IDs. Hashes are not checked.

    Damage is raised, or else passed to `on_damage`. From the brokers, archived sessions are left
    out. An erased session is no longer found by the texts, agents, tools and reviewers that it had.
    """
    where = where or Filter()
    candidates = _candidates(source, where, progress)
    if candidates is not None and where.text is None:
        return (_unpack(packed).summary for _, packed in candidates.items())
    return matching(_entries(source, candidates, progress, on_damage), where)


def entries_for(source: Source, where: Filter, progress: Progress | None) -> Iterator[Entry]:
    """Every entry of the sessions that may match, and perhaps of others."""
    return _entries(source, _candidates(source, where, progress) if where else None, progress)


def matching(entries: Iterable[Entry], where: Filter) -> Iterator[SessionSummary]:
    tallies, held = DiskBackedMap(), DiskBackedMap()
    for entry in entries:
        header = entry.header
        session_id = header.session_id
        packed = tallies.get(session_id)
        tally = _unpack(packed) if packed else None
        tally = tally or _Tally(SessionSummary(session_id=session_id, started_at=header.time))
        if entry.is_erasure and tally.summary.erased_at is None:
            tally.has_entry, tally.has_text = tally.has_entry and not where.has_names, False
        tally.has_entry = tally.has_entry or where.matches(header)
        tally.has_text = tally.has_text or where.finds_text_in(entry)
        key = f"{len(session_id)}:{session_id}{header.event_id}"
        was_held = tally.summary.held > 0 and held.get(key) is not None
        if header.verdict is Verdict.HOLD:
            held.put(key, b"")
        tally.summary.add(header, was_held=was_held)
        tallies.put(session_id, _pack(tally))
    found = (_unpack(packed) for _, packed in tallies.items())
    return (tally.summary for tally in found if tally.has_entry and tally.has_text)


def _candidates(source: Source, where: Filter, progress: Progress | None) -> DiskBackedMap | None:
    """The sessions that the index says match, but for the text. None if it cannot say."""
    if isinstance(source, Connection):
        with suppress(IndexUnusable), open_catalogue(source, progress) as catalogue:
            if not catalogue.shows_damage:
                found = DiskBackedMap()
                for summary in catalogue.sessions(where):
                    found.put(summary.session_id, _pack(_Tally(summary)))
                return found
    return None


def _entries(
    source: Source,
    candidates: DiskBackedMap | None,
    progress: Progress | None,
    on_damage: OnDamage = None,
) -> Iterator[Entry]:
    only = None
    if candidates is not None:
        names = {name for name, _ in islice(candidates.items(), _FETCHED_SESSIONS)}
        only = Selection(names) if len(names) < _FETCHED_SESSIONS else None
    file = export_in(source)
    with LedgerReader(
        file.export.ledger() if file else source, None, on_damage, only=only
    ) as ledger:
        yield from ledger.read(None if only else progress)
