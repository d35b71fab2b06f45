"""Judges a run by its topics alone. It knows nothing of the workers or of what was done to them.

`records` maps each topic to its records, in offset order within each partition.
"""

from collections import Counter, defaultdict
from decimal import Decimal
from functools import cache
from itertools import pairwise

from handrail import audit
from handrail.audit.refolding import first_answers, refold
from handrail.core.admission import Unreadable
from handrail.core.decisions import decision_of
from handrail.core.entries import ENGINE, NO_HASH
from handrail.core.envelopes import Sealed
from handrail.core.events import event_digest
from handrail.core.limits import Limits
from handrail.core.policy import stored_policy
from handrail.kafka.reading import TopicReader
from handrail.ledger import codecs as codecs
from handrail.ledger.engine_markers import MarkerFilter
from handrail.ledger.intake import read_event
from handrail.ledger.key_ring import key_name
from handrail.ledger.master_keys import MasterKeys
from handrail.ledger.retained import Retained, ledger_key
from handrail.ledger.sealing import SessionKey, unseal_entry, unseal_envelope

_GRANTS_NOTHING_LATE = ("awaiting_approval", "awaiting_lease", "awaiting_judge")
_NEGLECT_SECONDS = 10
SECRET = b"The budget is"
"""In every source and handoff of the traffic."""


def check_topics(connection, *, grace_ms=120_000):
    """Check a real broker's topics, and have `verify` and `replay` agree."""
    records = {}
    for topic in connection.topics.all:
        with TopicReader(connection, topic) as reader:
            records[topic] = list(reader.read())
    checker = Checker(connection.topics, records, grace_ms=grace_ms)
    for name, report in (("verify", audit.verify), ("replay", audit.replay)):
        checker.faults += [f"{name}: {fault}" for fault in report(connection).faults]
    return checker


class Checker:
    def __init__(self, topics, records, *, grace_ms):
        """`grace_ms` is how long after its deadline a hold may last, while workers are down."""
        self.faults = []
        self.counts = Counter()
        self._topics, self._grace_ms = topics, grace_ms
        markers, written = MarkerFilter(), records[topics.ledger]
        standing = [
            each for each in written if not markers.skips(each.partition, each.key, each.value)
        ]
        self.counts["markers and void entries"] = len(written) - len(standing)
        self._records = records | {topics.ledger: standing}
        # The checker reads past an erasure, with keys that have yet to be compacted away.
        self._keys = {each.key: each.value for each in records[topics.keys] if each.value}
        self._ledger = self._distinct(topics.ledger, self._entry_in, "entries")
        self._decisions = self._distinct(topics.decisions, codecs.decode_decision, "decisions")
        self._entries = {key: entry for key, (entry, _) in sorted(self._ledger.items())}
        self._every_event_is_answered()
        self._every_decision_has_its_entry()
        self._every_hold_ends_in_time()
        self._nothing_is_granted_twice()
        self._every_chain_is_whole()
        self._replay_is_identical()
        self._erased_sessions_have_no_keys()

    def check_trims(self, starts, archived_entries):
        """Every entry can still be had: from the ledger, the retained topic or the archive."""
        topics = self._topics
        retained = Retained(self._records[topics.retained])
        left = [
            r
            for r in self._records[topics.ledger]
            if r.offset >= starts[topics.ledger, r.partition]
        ]
        on_kafka = {record.key for record in (*left, *retained.entries())}
        self.counts["archived sessions"] = sum(bool(note.seq) for _, note in retained.notes())
        for (session_id, seq), entry in self._entries.items():
            note = retained.archived(session_id)
            if note and seq <= note.seq:
                copies = archived_entries(session_id)[seq : seq + 1]
                erased = any(each.is_erasure for each in archived_entries(session_id)[seq + 1 :])
                if copies != [entry.without_content() if erased else entry]:
                    self._fault("not in the archive", (session_id, seq))
            needed = not note or seq >= note.seq or seq in note.kept
            if needed and ledger_key(session_id, seq) not in on_kafka:
                self._fault("lost in a trim", (session_id, seq))

    def _fault(self, kind, detail):
        self.faults.append(f"{kind}: {detail}")

    def _key(self, session_id, key_id):
        stored = self._keys.get(key_name(session_id, key_id))
        return stored and SessionKey(key_id, MasterKeys().unwrap(stored))

    def _entry_in(self, value):
        stored = codecs.decode_stored_entry(value)
        return unseal_entry(stored, self._key(stored.header.session_id, stored.key_id))

    def _envelope_in(self, value):
        envelope = codecs.decode_envelope(value)
        body = envelope.body
        key = isinstance(body, Sealed) and self._key(body.session_id, body.key_id)
        return unseal_envelope(envelope, key) if key else envelope

    def _erased_sessions_have_no_keys(self):
        """Nor is any content in the clear, where destroying keys would not reach it."""
        erased = {key[0] for key, entry in self._entries.items() if entry.is_erasure}
        self.counts["erased sessions"] = len(erased)
        latest = {each.key: each.value for each in self._records[self._topics.keys]}
        for record in self._records[self._topics.log]:
            body = codecs.decode_envelope(record.value).body
            sealed = isinstance(body, Sealed) and body.session_id in erased
            if sealed and latest.get(key_name(body.session_id, body.key_id)):
                self._fault("a key outlived its erasure", body.session_id)
        for topic in (self._topics.log, self._topics.ledger):
            if any(SECRET in record.value for record in self._records[topic]):
                self._fault("content in the clear", topic)

    def _distinct(self, topic, decode, name):
        found, decode = {}, cache(decode)
        for record in self._records[topic]:
            item = decode(record.value)
            named = getattr(item, "header", item)
            key = (named.session_id, named.seq)
            _, first = found.setdefault(key, (item, record))
            self.counts[name if first is record else f"repeated {name}"] += 1
            if first.value != record.value:
                self._fault(f"differing {name}", key)
        return found

    def _every_event_is_answered(self):
        finals = defaultdict(list)
        for decision, _ in self._decisions.values():
            if decision.final:
                finals[decision.session_id, decision.event_id].append(decision)
                self.counts[f"{decision.verdict}/{decision.reason}"] += 1
        for key, decisions in finals.items():
            if len(decisions) > 1:
                self._fault("two final decisions", key)
        letters = map(codecs.decode_dead_letter, _values(self._records[self._topics.dead_letters]))
        causes = {(each.topic, each.partition, each.offset): each.cause for each in letters}
        self.counts["dead letters"] = len(causes)
        for topic, accepted in self._topics.inputs.items():
            for record in self._records[topic]:
                self.counts["input records"] += 1
                place = (topic, record.partition, record.offset)
                try:
                    event = read_event(record.value, Limits(), accepted)
                except Unreadable:
                    if causes.get(place) != "unreadable":
                        self._fault("no dead letter", place)
                    continue
                decided = [
                    each.event_digest for each in finals.get((event.session_id, event.id), ())
                ]
                conflicts = decided and causes.get(place) in ("id_conflict", "session_erased")
                # A decision in an erased session knows only the event's ID.
                archived = causes.get(place) == "session_archived"
                if {event_digest(event), ""}.isdisjoint(decided) and not (conflicts or archived):
                    self._fault("no final decision", (event.session_id, event.id))

    def _every_decision_has_its_entry(self):
        for key, (decision, record) in self._decisions.items():
            entry, written = self._ledger.get(key, (None, None))
            if entry is None or decision_of(entry) != decision:
                self._fault("decision without its entry", key)
            elif written.timestamp > record.timestamp:
                self._fault("decision before its entry", key)

    def _every_hold_ends_in_time(self):
        # The seconds in which a partition had a worker that was deciding events as they came.
        served = {
            (record.partition, record.timestamp // 1000)
            for entry, record in self._ledger.values()
            if record.timestamp - entry.header.time < 1000
        }
        holds = {}
        for key, entry in self._entries.items():
            header = entry.header
            if held := holds.pop((header.session_id, header.event_id), None):
                self.counts["holds"] += 1
                ended = self._ledger[key][1]
                late_ms = ended.timestamp - held.expires_at
                seconds = range(held.expires_at // 1000 + 1, ended.timestamp // 1000)
                neglected = sum((ended.partition, second) in served for second in seconds)
                self.counts |= {"latest hold, ms": late_ms, "latest hold, s served": neglected}
                if late_ms > self._grace_ms or neglected > _NEGLECT_SECONDS:
                    self._fault("hold past its deadline", key)
                overdue = header.time >= held.expires_at
                if overdue and header.verdict == "allow" and held.reason in _GRANTS_NOTHING_LATE:
                    self._fault("allowed after its deadline", key)
            if header.verdict == "hold":
                holds[header.session_id, header.event_id] = header
        for key in holds:
            self._fault("hold past its deadline", key)

    def _nothing_is_granted_twice(self):
        spent, runs, locks, endings = Counter(), Counter(), defaultdict(list), {}
        charged = defaultdict(list)
        for entry in self._entries.values():
            if entry.header.call_id and entry.ending:
                endings[entry.header.session_id, entry.header.call_id] = entry
        for entry in self._entries.values():
            header = entry.header
            if (header.verdict, header.type) != ("allow", "tool_call"):
                continue
            spent.update(header.tokens)
            if lease := entry.lease:
                ending = endings.get((header.session_id, header.event_id))
                # Only a run that is known to have failed may be followed by another.
                undone = ending is not None and ending.released_lease is not None
                runs[lease.key] += not undone
                over = ending is not None and ending.doubted_lease is None
                locks[lease.lock].append((header.time, ending.header.time if over else 2**63))
                self.counts["side effects"] += 1
                for charge in () if undone else lease.charges:
                    charged[charge.budget, charge.per].append(charge)
        # No run here outlasts a budget's window.
        for budget, charges in charged.items():
            if sum(Decimal(each.amount) for each in charges) > Decimal(charges[0].limit):
                self._fault("budget passed", budget)
        for what, times in (*spent.items(), *runs.items()):
            if what is not None and times > 1:
                self._fault("granted twice", what)
        for lock, spans in locks.items():
            if lock and any(start < end for (_, end), (start, _) in pairwise(sorted(spans))):
                self._fault("granted twice", lock)

    def _every_chain_is_whole(self):
        heads = {}
        for (session_id, seq), entry in self._entries.items():
            if heads.get(session_id, (0, NO_HASH)) != (seq, entry.header.previous):
                self._fault("broken chain", (session_id, seq))
            heads[session_id] = (seq + 1, entry.hash)

    def _replay_is_identical(self):
        texts = {each.key.decode(): each.value for each in self._records[self._topics.policies]}
        logs, recorded = defaultdict(list), defaultdict(list)
        for record in self._records[self._topics.log]:
            envelope = self._envelope_in(record.value)
            logs[envelope.body.session_id].append((record.offset, envelope))
        for (session_id, _), entry in self._entries.items():
            recorded[session_id].append(entry)
        replayed = {
            (session_id, entry.header.seq): entry
            for session_id, log in logs.items()
            for entry in refold(
                session_id,
                recorded[session_id],
                log,
                lambda digest: stored_policy(texts[digest].decode()),
                {seq: analysis for seq, (_, analysis) in first_answers(log).items()},
            )
        }
        stored = {
            key: entry for key, entry in self._entries.items() if entry.header.engine == ENGINE
        }
        for key in sorted(replayed.keys() | stored.keys()):
            if replayed.get(key) != stored.get(key):
                self._fault("replay differs", key)


def _values(records):
    return [record.value for record in records]
