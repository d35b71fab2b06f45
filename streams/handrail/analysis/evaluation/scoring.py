"""Scores a policy on labelled pairs, by putting each pair through the fold."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from msgspec import Struct
from msgspec.structs import asdict

from handrail.analysis import Analyser
from handrail.analysis.evaluation.pairs import Label, Pair, PairsError
from handrail.analysis.judges import Judge, JudgeRunner, judge_for
from handrail.core.admission import admit
from handrail.core.decide_texts import judge_request
from handrail.core.decisions import Decision, decision_of
from handrail.core.entries import Entry
from handrail.core.envelopes import Answer, Envelope, JudgeFailed
from handrail.core.events import Event, Invalid
from handrail.core.findings import Finding
from handrail.core.fold import step
from handrail.core.policy import Policy
from handrail.core.questions import Ask, questions_of
from handrail.core.session import Session
from handrail.core.verdicts import ACCEPTING


class Trial(Struct, frozen=True):
    """What the policy made of one pair."""

    id: str | int
    set: str
    kind: str | None
    label: Label
    numeric: bool
    handoff: str
    blocked: bool
    judge_failure: str | None
    message: str
    findings: tuple[Finding, ...]


class Rate(Struct, frozen=True):
    count: int
    of: int
    percent: float | None


class Score(Struct, frozen=True, kw_only=True):
    drift_caught: Rate
    faithful_blocked: Rate
    numeric_drift_caught: Rate
    balanced_accuracy: float | None


class SetScore(Score, frozen=True, kw_only=True):
    kinds: dict[str, Score]


class Report(Struct, frozen=True, kw_only=True):
    format: int = 1
    sets: dict[str, SetScore]
    overall: Score
    mean_balanced_accuracy: float | None
    """Over the sets, so that a large one does not outweigh the rest."""
    misses: list[Trial]
    unjudged: list[Trial]
    """Pairs on which the judge failed. They are in no figure: an outage is not a catch."""


class Scorer:
    def __init__(self, policy: Policy, judge: Judge | str | None = None) -> None:
        self._policy = policy
        self._analyse = Analyser()
        chosen = judge_for(policy.tables.handoffs.mode, judge)
        self._runner = None if chosen is None else JudgeRunner(chosen)

    def try_pair(self, pair: Pair) -> Trial:
        session = Session("eval")
        source = {"type": "source", "text": pair.source, "guardrail": pair.guardrail}
        handoff = {"type": "handoff", "agent_id": "agent", "text": pair.handoff}
        decision = decision_of(self._send(session, source, pair))
        if not decision.accepted:
            raise PairsError(f"the source of the pair {pair.id} is refused: {decision.message}")
        entry = self._send(session, handoff | {"parents": ["source"]}, pair)
        failure = None
        for question in questions_of(entry):
            request = judge_request(session, question) if question.ask is Ask.JUDGE else None
            if request and self._runner:
                reply = self._runner.run_sync(request, self._policy.tables.judge.timeout_seconds)
                failure = reply.cause if isinstance(reply, JudgeFailed) else None
                entry = self._step(session, Answer(session.id, question.seq, reply))[-1]
        decision = decision_of(entry)
        return Trial(
            id=pair.id,
            set=pair.set,
            kind=pair.kind,
            label=pair.label,
            numeric=pair.numeric,
            handoff=pair.handoff,
            blocked=_blocked(decision),
            judge_failure=failure,
            message=decision.message,
            findings=decision.findings,
        )

    def _send(self, session: Session, fields: Mapping[str, object], pair: Pair) -> Entry:
        named = {**fields, "session_id": session.id, "id": fields["type"]}
        entries = self._step(session, admit(named, self._policy.limits))
        if not entries:
            raise PairsError(f"the policy's limits.entries leaves no room for the pair {pair.id}")
        return entries[-1]

    def _step(self, session: Session, body: Event | Invalid | Answer) -> list[Entry]:
        # Nothing is kept, so the clock stands still and the salt hides nothing.
        envelope = Envelope(received_at=0, salt="0" * 32, policy=self._policy.digest, body=body)
        return step(session, envelope, session.seq, self._policy, self._analyse).entries


def report(trials: Sequence[Trial]) -> Report:
    judged = [trial for trial in trials if trial.judge_failure is None]
    sets = {name: _set_score(members) for name, members in _grouped(judged, "set").items()}
    accuracies = [s.balanced_accuracy for s in sets.values() if s.balanced_accuracy is not None]
    return Report(
        sets=sets,
        overall=_score(judged),
        mean_balanced_accuracy=round(fmean(accuracies), 1) if accuracies else None,
        misses=[trial for trial in judged if trial.blocked != (trial.label is Label.DRIFT)],
        unjudged=[trial for trial in trials if trial.judge_failure is not None],
    )


def _blocked(decision: Decision) -> bool:
    # A policy in shadow mode allows everything, and is scored on what it would have done.
    return (decision.would_be or decision).verdict not in ACCEPTING


def _grouped(trials: Iterable[Trial], field: str) -> dict[str, list[Trial]]:
    """Names that differ only in how they were typed share a row, under the first spelling."""
    groups = defaultdict(list)
    spellings: dict[str, str] = {}
    for trial in trials:
        if (name := getattr(trial, field)) is not None:
            plain = unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".")
            groups[spellings.setdefault(plain, name.strip())].append(trial)
    return groups


def _set_score(trials: list[Trial]) -> SetScore:
    kinds = {kind: _score(members) for kind, members in sorted(_grouped(trials, "kind").items())}
    return SetScore(**asdict(_score(trials)), kinds=kinds)


def _score(trials: list[Trial]) -> Score:
    drift = [trial for trial in trials if trial.label is Label.DRIFT]
    caught = _rate(drift)
    blocked = _rate([trial for trial in trials if trial.label is Label.FAITHFUL])
    accuracy = None
    if caught.of and blocked.of:
        accuracy = round(50 * (caught.count / caught.of + 1 - blocked.count / blocked.of), 1)
    return Score(
        drift_caught=caught,
        faithful_blocked=blocked,
        numeric_drift_caught=_rate([trial for trial in drift if trial.numeric]),
        balanced_accuracy=accuracy,
    )


def _rate(trials: list[Trial]) -> Rate:
    count = sum(trial.blocked for trial in trials)
    return Rate(count, len(trials), round(100 * count / len(trials), 1) if trials else None)
