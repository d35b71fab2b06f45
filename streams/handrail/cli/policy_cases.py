"""Cases for a policy: short sessions in TOML, each step with the decision that it should get."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Meta, Struct
from msgspec.json import encode

from handrail.analysis import Analyser
from handrail.answerers.leases.grants import Busy
from handrail.answerers.leases.memory import MemoryLeases
from handrail.core.admission import admit
from handrail.core.decisions import Decision, decision_of
from handrail.core.entries import Entry
from handrail.core.envelopes import Answer, Envelope
from handrail.core.events import Event, Invalid
from handrail.core.fold import step
from handrail.core.policy import Policy, PolicyError
from handrail.core.policy_reading import parse_toml, read_tables
from handrail.core.questions import questions_of
from handrail.core.session import SessionState
from handrail.core.tokens import TOKEN_FORMAT, Order, Token, input_digest, public_key_of, sign
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import quoted

_MOST_CHARACTERS = 1_000_000
_START = datetime(2030, 1, 7, 12, tzinfo=UTC)
_CHECKED = ("expect", "rule", "says")
_KEYS_OF = {
    "source": ("trusted", *_CHECKED),
    "handoff": ("agent", *_CHECKED),
    "call": (
        "input",
        "agent",
        "server",
        "idempotency_key",
        "output",
        "error",
        "running",
        *_CHECKED,
    ),
    "approve": _CHECKED,
    "reject": _CHECKED,
    "freeze": _CHECKED,
    "reset": _CHECKED,
    "new_session": (),
    "wait_seconds": (),
}
_EXPECTED = {"reject": Verdict.BLOCK, "freeze": Verdict.FREEZE}


class CaseStep(Struct, frozen=True, kw_only=True):
    source: str | None = None
    handoff: str | None = None
    call: str | None = None
    approve: str | None = None
    reject: str | None = None
    freeze: str | None = None
    reset: str | None = None
    new_session: bool | None = None
    wait_seconds: Annotated[float, Meta(ge=0, le=10**9)] | None = None
    trusted: bool | None = None
    agent: str | None = None
    input: Any = None
    server: str | None = None
    idempotency_key: str | None = None
    output: Any = None
    error: str | None = None
    running: bool | None = None
    expect: str | None = None
    rule: str | None = None
    says: str | None = None

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in _KEYS_OF if getattr(self, kind) is not None]


class PolicyCase(Struct, frozen=True):
    name: str
    steps: tuple[CaseStep, ...]
    now: Annotated[datetime, Meta(tz=True)] = _START


class _CaseFile(Struct, frozen=True):
    case: tuple[PolicyCase, ...] = ()


def read_cases(path: Path, policy: Policy) -> tuple[PolicyCase, ...]:
    """Raises PolicyError."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_CHARACTERS + 1)
        if len(text) > _MOST_CHARACTERS:
            raise ValueError(f"a file of cases may have at most {_MOST_CHARACTERS:,} characters")
        found, mistakes = read_tables(parse_toml(text), _CaseFile)
    except UnicodeDecodeError:
        raise PolicyError(["the file is not UTF-8; save it as UTF-8"], str(path)) from None
    except OSError as error:
        raise PolicyError([error.strerror or "cannot be read"], str(path)) from None
    except ValueError as error:
        raise PolicyError([str(error)], str(path)) from None
    mistakes = mistakes or list(_mistakes_in(found.case, policy))
    if mistakes:
        raise PolicyError(mistakes, str(path))
    return found.case


def failure_of(case: PolicyCase, policy: Policy) -> str | None:
    """What is wrong at the first step that does not get the decision that it expects."""
    player = _CasePlayer(policy, case.now)
    for number, each in enumerate(case.steps, 1):
        decision = player.play(each)
        if decision is not None and (difference := _difference(each, decision)):
            kind = each.kinds[0]
            return f"step {number} ({kind} {quoted(getattr(each, kind), 40)}) {difference}"
    return None


def _mistakes_in(cases: tuple[PolicyCase, ...], policy: Policy) -> Iterator[str]:
    if not cases:
        yield "there is no [[case]]"
    for position, case in enumerate(cases):
        if not case.steps:
            yield f"case[{position}].steps: there is no step"
        for number, each in enumerate(case.steps):
            place = f"case[{position}].steps[{number}]"
            yield from (f"{place}: {mistake}" for mistake in _step_mistakes(each, policy))


def _step_mistakes(each: CaseStep, policy: Policy) -> Iterator[str]:
    if len(each.kinds) != 1:
        yield f"a step has exactly one of {', '.join(_KEYS_OF)}"
        return
    kind = each.kinds[0]
    for name in each.__struct_fields__:
        if getattr(each, name) is not None and name not in (kind, *_KEYS_OF[kind]):
            yield f'"{name}" has no effect with "{kind}"'
    if sum(ending is not None for ending in (each.output, each.error, each.running or None)) > 1:
        yield "a call has at most one of output, error and running"
    if each.expect is not None and each.expect not in {*Verdict, *Reason}:
        yield f"expect is a reason or one of {', '.join(Verdict)} (found {quoted(each.expect)})"
    if kind in set(Order) and getattr(each, kind) not in policy.tables.reviewers:
        yield f"{quoted(getattr(each, kind))} is not in the policy's [reviewers]"


def _difference(each: CaseStep, decision: Decision) -> str | None:
    expected = each.expect or _EXPECTED.get(each.kinds[0], Verdict.ALLOW)
    got = f"{decision.verdict} ({decision.reason}): {decision.message}"
    if expected not in (decision.verdict, decision.reason):
        return f"should get {expected}, but got {got}"
    if each.rule is not None and each.rule != decision.rule:
        return f"should be decided by {each.rule}, but was by {decision.rule or 'no rule'}"
    if each.says is not None and each.says not in decision.message:
        return f"should say {quoted(each.says)}, but got {got}"
    return None


class _CasePlayer:
    """Drives the real fold, with a clock of its own and a new key for each reviewer."""

    def __init__(self, policy: Policy, now: datetime) -> None:
        self._keys = {name: Ed25519PrivateKey.generate() for name in policy.tables.reviewers}
        self._policy = policy.amended(
            {
                "shadow": False,
                "handoffs": {"mode": "deterministic", "shadow": False},
                "reviewers": {name: public_key_of(key) for name, key in self._keys.items()},
            }
        )
        self._now = round(now.timestamp() * 1000)
        self._numbers = count(1)
        self._leases, self._analyse = MemoryLeases(), Analyser()
        self._session = SessionState("session-0")
        self._last_call: tuple[str, CaseStep] | None = None

    def play(self, each: CaseStep) -> Decision | None:
        self._now += 1 + round((each.wait_seconds or 0) * 1000)
        if each.new_session:
            self._session, self._last_call = SessionState(f"session-{next(self._numbers)}"), None
        kind = each.kinds[0]
        if kind in ("new_session", "wait_seconds"):
            return None
        if kind == "source":
            return self._send("source", text=each.source, trusted=each.trusted)
        if not self._session.seq:
            self._send("source", text="Help the user.")
        agent = each.agent or "agent"
        if kind == "handoff":
            return self._send("handoff", agent_id=agent, text=each.handoff)
        if kind != "call":
            return self._order(Order(kind), getattr(each, kind))
        named = {"server": each.server, "idempotency_key": each.idempotency_key}
        given = {} if each.input is None else each.input
        call = self._send("tool_call", agent_id=agent, tool=each.call, input=given, **named)
        self._last_call = call.event_id, each
        return self._run_if_allowed(call.event_id, each)

    def _order(self, order: Order, reviewer: str) -> Decision:
        session = self._session
        claims: dict[str, Any] = {"freeze_hash": session.freeze.hash} if session.freeze else {}
        reviewed = self._last_call if order in (Order.APPROVE, Order.REJECT) else None
        if reviewed:
            first = session.lineage.nodes[reviewed[0]].first
            claims = {"call_id": reviewed[0], "input_digest": input_digest(first.input or "")}
            claims |= {"tool": first.header.tool, "server": first.header.server}
        token = Token(
            format=TOKEN_FORMAT,
            reviewer=public_key_of(self._keys[reviewer]),
            deployment=self._policy.tables.deployment,
            session_id=session.id,
            id=f"token-{next(self._numbers)}",
            issued=self._now / 1000,
            expires=self._now // 1000 + 900,
            action=order,
            **claims,
        )
        kind = "approval" if order in (Order.APPROVE, Order.REJECT) else order.value
        decision = self._send(kind, token=sign(token, self._keys[reviewer]))
        return self._run_if_allowed(*reviewed) if reviewed and decision.accepted else decision

    def _run_if_allowed(self, call_id: str, each: CaseStep) -> Decision:
        decision = decision_of(self._session.lineage.nodes[call_id].last)
        if decision.verdict is Verdict.ALLOW and not each.running:
            value = each.error if each.error is not None else each.output
            output = value or "" if isinstance(value, str | None) else encode(value).decode()
            failed = each.error is not None
            self._send("tool_result", call_id=call_id, output=output, is_error=failed)
        return decision

    def _send(self, kind: str, **fields: Any) -> Decision:
        event_id = f"{kind}-{next(self._numbers)}"
        named = {"type": kind, "session_id": self._session.id, "id": event_id}
        entries = self._submit(admit(named | fields, self._policy.limits))
        for entry in entries:
            for question in questions_of(entry):
                reply = self._leases.answer(question, self._now) if question.lease else None
                if reply is not None and not isinstance(reply, Busy):
                    entries += self._submit(Answer(self._session.id, question.seq, reply))
        if (node := self._session.lineage.nodes.get(event_id)) is None:
            raise PolicyError(["a case has more steps than limits.entries leaves room for"])
        return decision_of(node.last)

    def _submit(self, body: Event | Invalid | Answer) -> list[Entry]:
        session, policy = self._session, self._policy
        envelope = Envelope(received_at=self._now, salt="0" * 32, policy=policy.digest, body=body)
        return step(session, envelope, session.seq, policy, self._analyse).entries
