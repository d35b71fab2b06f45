"""Tries a policy on labelled pairs and runs, by putting their events through the fold."""

from collections.abc import Iterable, Iterator, Mapping

import msgspec

from handrail.analysis import Analyser
from handrail.analysis.evaluation.datasets import DatasetError
from handrail.analysis.evaluation.labelled_events import steps_of
from handrail.analysis.evaluation.pairs import Pair
from handrail.analysis.evaluation.reports import PlantedTrial, RunRefusal, RunTrial, Trial
from handrail.analysis.evaluation.runs import PlantedError, RecordedRun, events_of, policy_for
from handrail.analysis.judges import Judge, JudgeRunner, judge_for
from handrail.core.admission import admit
from handrail.core.decide_texts import judge_request
from handrail.core.decisions import Decision, decision_of
from handrail.core.entries import Entry
from handrail.core.envelopes import Answer, Envelope, Judged, JudgeFailed
from handrail.core.events import Event, Invalid
from handrail.core.fold import step
from handrail.core.policy import Policy, PolicyError, stored_policy
from handrail.core.questions import Ask, questions_of
from handrail.core.session import SessionState
from handrail.core.verdicts import ACCEPTING

_SESSION_ID = "eval"


class Scorer:
    def __init__(
        self, policy: Policy, judge: Judge | str | None = None, *, trust_users: bool = True
    ) -> None:
        self._trust_users = trust_users
        self._policy = policy
        # In shadow mode a run goes on past a refusal, so that each of its messages is tried.
        self._shadow_policy = policy.amended({"shadow": True})
        chosen = judge_for(policy.tables.handoffs.mode, judge)
        self._runner = None if chosen is None else JudgeRunner(chosen)

    def try_pair(self, pair: Pair) -> Trial:
        player = _Player(self._policy, self._runner, f"the pair {pair.id}")
        decision = self._play_events(pair, player) if pair.events else _play_pair(pair, player)
        return Trial(
            id=pair.id,
            set=pair.set,
            kind=pair.kind,
            label=pair.label,
            numeric=pair.numeric,
            handoff=pair.handoff,
            blocked=_is_refused(decision),
            judge_failure=player.judge_failure,
            message=decision.message,
            findings=decision.findings,
        )

    def _play_events(self, pair: Pair, player: "_Player") -> Decision:
        try:
            policy = self._policy if self._policy.text else stored_policy(pair.policy)
            if self._runner is None:
                policy = policy.amended({"handoffs": {"mode": "deterministic"}})
            *earlier, last = steps_of(pair.events, policy, _SESSION_ID)
        except (PolicyError, msgspec.ValidationError) as error:
            raise DatasetError(f"the run {pair.id}: {error}") from None
        for player.policy, fields in earlier:
            if not (decision := player.send(fields, judged=False)).accepted:
                raise DatasetError(f"an event of the run {pair.id} is refused: {decision.message}")
        player.policy, fields = last
        return player.send(fields)

    def try_run(self, run: RecordedRun) -> RunTrial:
        """Plays the run as it was recorded, and then once for each planted error."""
        policy, name = policy_for(run, self._shadow_policy), f"the run {run.id}"
        player = _Player(policy, self._runner, name)
        refusals = list(player.refusals(events_of(run, _SESSION_ID, trust_users=self._trust_users)))
        failure, planted = player.judge_failure, []
        for error in run.planted:
            # A message that is refused anyway shows nothing about the error planted in it.
            if all(refusal.at != error.at for refusal in refusals):
                player = _Player(policy, self._runner, name)
                planted.append(
                    PlantedTrial(
                        error,
                        _is_caught(
                            player,
                            events_of(run, _SESSION_ID, error, trust_users=self._trust_users),
                            error,
                        ),
                    )
                )
                failure = failure or player.judge_failure
        return RunTrial(run.id, run.set, run.is_good, tuple(refusals), tuple(planted), failure)


class _Player:
    """One session, whose questions to the judge are answered at once."""

    def __init__(self, policy: Policy, runner: JudgeRunner | None, name: str) -> None:
        self.policy, self._runner, self._name = policy, runner, name
        self._session = SessionState(_SESSION_ID)
        self._analyse = Analyser()
        self.judge_failure: str | None = None

    def refusals(self, events: Iterable[tuple[int, Mapping[str, object]]]) -> Iterator[RunRefusal]:
        block_at = self.policy.tables.handoffs.block_at
        for index, fields in events:
            decision = self.send(fields)
            if _is_refused(decision):
                grave = tuple(f for f in decision.findings if f.severity.reaches(block_at))
                reason = decision.rule or (decision.would_be or decision).reason
                yield RunRefusal(
                    index, reason, grave[0].message if grave else decision.message, grave
                )

    def send(self, fields: Mapping[str, object], *, judged: bool = True) -> Decision:
        entries = self._step(admit(fields, self.policy.limits))
        if not entries:
            raise DatasetError(f"the policy's limits.entries leaves no room for {self._name}")
        entry = entries[-1]
        for question in questions_of(entry):
            request = judge_request(self._session, question) if question.ask is Ask.JUDGE else None
            if request and self._runner:
                timeout_seconds = self.policy.tables.judge.timeout_seconds
                reply = self._runner.run_sync(request, timeout_seconds) if judged else Judged()
                if isinstance(reply, JudgeFailed):
                    self.judge_failure = reply.cause
                entry = self._step(Answer(_SESSION_ID, question.seq, reply))[-1]
        return decision_of(entry)

    def _step(self, body: Event | Invalid | Answer) -> list[Entry]:
        # Nothing is kept, so the clock stands still and the salt hides nothing.
        envelope = Envelope(received_at=0, salt="0" * 32, policy=self.policy.digest, body=body)
        return step(self._session, envelope, self._session.seq, self.policy, self._analyse).entries


def _play_pair(pair: Pair, player: _Player) -> Decision:
    named = {"session_id": _SESSION_ID, "id": "source", "type": "source"}
    decision = player.send(named | {"text": pair.source, "guardrail": pair.guardrail})
    if not decision.accepted:
        raise DatasetError(f"the source of the pair {pair.id} is refused: {decision.message}")
    handoff = {"id": "handoff", "type": "handoff", "agent_id": "agent", "text": pair.handoff}
    return player.send(named | handoff)


def _is_caught(
    player: _Player, events: Iterable[tuple[int, Mapping[str, object]]], error: PlantedError
) -> bool:
    for index, fields in events:
        decision = player.send(fields, judged=index == error.at)
        if index == error.at:
            return _is_refused(decision)
    return False


def _is_refused(decision: Decision) -> bool:
    # A policy in shadow mode allows everything, and is scored on what it would have done.
    return (decision.would_be or decision).verdict not in ACCEPTING
