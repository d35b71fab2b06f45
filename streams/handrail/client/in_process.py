"""The transport that decides events in the caller's own process."""

import threading
import tomllib
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from msgspec.structs import replace

from handrail.client.decision_future import DecisionFuture
from handrail.client.ids import new_id
from handrail.client.run_by import anyone_may_start, stored_run_by
from handrail.client.transport import Item, Reader, admitted
from handrail.core.decisions import Decision, decision_of
from handrail.core.entries import Entry
from handrail.core.fold import Refusal
from handrail.core.policy import Policy
from handrail.core.verdicts import Verdict
from handrail.errors import HandrailError
from handrail.ledger.stores import FileLedger, Ledger, LedgerFileError, MemoryLedger
from handrail.runtime.in_process.engine import AskJudge, Engine

if TYPE_CHECKING:
    from handrail.analysis.judges import Judge

_BATCH = 1_000


class InProcess:
    connection = None

    def __init__(
        self,
        policy: Policy,
        ask_judge: AskJudge | None,
        ledger_path: str | PathLike[str] | None,
        observe: Callable[[Decision], None],
    ) -> None:
        self.policy = policy
        self.ledger_path = None if ledger_path is None else Path(ledger_path).absolute()
        self._observe = observe
        self._held: dict[tuple[str, str], list[DecisionFuture]] = {}
        self._latest: Decision | None = None
        self._followers: list[threading.Event] = []
        ledger = MemoryLedger() if ledger_path is None else _verified(Path(ledger_path))
        self._engine = Engine(policy, ledger, self._on_entry, ask_judge)
        self._give_up_orphans()

    def send(self, fields: Mapping[str, Any]) -> DecisionFuture:
        event = admitted(fields, self.policy.limits)
        future = DecisionFuture(event)
        with self._engine.lock:
            if self._engine.closed:
                future.fail("this guard is closed", "closed")
                return future
            entry = self._engine.submit(event)
            if isinstance(entry, Refusal):
                future.fail(entry.message, entry.cause.value)
                return future
            decision = self._latest
            if decision is None or decision.entry_hash != entry.hash:
                decision = decision_of(entry)
            future.update(decision)
            if not decision.final:
                self._held.setdefault((event.session_id, event.id), []).append(future)
        return future

    def at_hand(self, session_id: str) -> list[Entry]:
        return list(self.entries(session_id))

    def entries(self, session_id: str | None) -> Iterator[Entry]:
        ledger = self._engine.ledger
        with self._engine.lock:
            if session_id is None:
                return map(_detached, ledger.between(0, len(ledger)))
            return map(_detached, ledger.of_session(session_id))

    def follow_entries(self, from_start: bool) -> Reader[Entry]:
        return _LedgerCursor(self._engine, self._followers, from_start, _detached)

    def follow_decisions(self, from_start: bool) -> Reader[Decision]:
        return _LedgerCursor(self._engine, self._followers, from_start, decision_of)

    def close(self) -> None:
        with self._engine.lock:
            self._engine.close()
            while self._held:
                for future in self._held.popitem()[1]:
                    future.fail("the guard was closed while the event was held", "closed")

    def _give_up_orphans(self) -> None:
        """Calls whose callers ended with an earlier guard. If allowed, they would keep a key."""
        with self._engine.lock:
            for held in [entry.header for entry in self._engine.inherited]:
                call = self._engine.session(held.session_id).lineage.nodes[held.event_id]
                if call.result is None and _only_for_its_caller(call.first, call.last):
                    names = {"session_id": held.session_id, "call_id": held.event_id}
                    result = {
                        "output": "not run: its caller has gone",
                        "is_error": True,
                        "not_run": True,
                    }
                    self.send({"type": "tool_result", "id": new_id("result")} | names | result)

    def _on_entry(self, entry: Entry) -> None:
        decision = self._latest = decision_of(entry)
        self._observe(decision)
        if self._held:
            place = (decision.session_id, decision.event_id)
            futures = self._held.pop(place, ()) if decision.final else self._held.get(place, ())
            for future in futures:
                future.update(decision)
        for follower in self._followers:
            follower.set()


class _LedgerCursor(Generic[Item]):
    """Keeps only its place in the ledger, so a slow reader costs no memory."""

    def __init__(
        self,
        engine: Engine,
        followers: list[threading.Event],
        from_start: bool,
        view: Callable[[Entry], Item],
    ) -> None:
        self._engine, self._followers, self._view = engine, followers, view
        self._grown = threading.Event()
        with engine.lock:
            self._place = 0 if from_start else len(engine.ledger)
            followers.append(self._grown)

    @property
    def closed(self) -> bool:
        return self._engine.closed

    def poll(self, seconds: float) -> list[Item]:
        self._grown.clear()
        if self._place == len(self._engine.ledger):
            self._grown.wait(seconds)
        with self._engine.lock:
            if self.closed:
                return []
            entries = list(self._engine.ledger.between(self._place, self._place + _BATCH))
        self._place += len(entries)
        return [self._view(entry) for entry in entries]

    def close(self) -> None:
        with self._engine.lock:
            if self._grown in self._followers:
                self._followers.remove(self._grown)


def policy_for(
    given: Policy | str | PathLike[str] | None, mode: str | None, has_judge: bool
) -> Policy:
    policy = Policy() if given is None else given
    if not isinstance(policy, Policy):
        if "\n" in str(policy):
            raise HandrailError("`policy` takes a file's path; for TOML text, pass Policy(text)")
        policy = Policy.load(policy)
    if mode is None and has_judge and "mode" not in tomllib.loads(policy.text).get("handoffs", {}):
        mode = "hybrid"
    if mode is None or mode == policy.tables.handoffs.mode:
        return policy
    return policy.amended({"handoffs": {"mode": str(mode)}})


def judging_for(policy: Policy, judge: "Judge | str | None", *, on_loop: bool) -> AskJudge | None:
    mode = policy.tables.handoffs.mode
    if mode == "deterministic" and judge is None:
        return None
    from handrail.analysis.judges import judge_for
    from handrail.runtime.in_process.judging import Judging

    loaded = judge_for(mode, judge)
    return None if loaded is None else Judging(loaded, on_loop=on_loop)


def _only_for_its_caller(first: Entry, last: Entry) -> bool:
    """Whether this is a call that is held or allowed, and that no other guard could start."""
    header = last.header
    is_open = header.type == "tool_call" and header.verdict in (Verdict.ALLOW, Verdict.HOLD)
    return is_open and not anyone_may_start(stored_run_by(first), header.reason)


def _detached(entry: Entry) -> Entry:
    """A copy to hand out, since the fold goes on reading the original."""
    header = replace(entry.header, digests=dict(entry.header.digests))
    return Entry(header, entry.hash, entry.salt, dict(entry.content))


def _verified(path: Path) -> Ledger:
    ledger = FileLedger(path)
    if len(ledger):
        from handrail import audit

        if faults := audit.verify(ledger.between(0, len(ledger))).faults:
            ledger.close()
            raise LedgerFileError(f"{path} does not verify, so it is not resumed: {faults[0]}")
    return ledger
