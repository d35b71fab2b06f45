"""Plays the events before a labelled handoff, as the console exports them.

No rule for tools is run again. Each call says in `recorded` what the live policy and reviewers made
of it, and is played under a table, and with an approval, that come to the same.
"""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import tomli_w
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Struct

from handrail.core.admission import admit
from handrail.core.events import ToolCall
from handrail.core.policy import Policy, stored_policy
from handrail.core.tokens import TOKEN_FORMAT, Order, Token, input_digest, public_key_of, sign

_KEPT_TABLES = ("handoffs", "judge", "limits")


class RecordedCall(Struct, frozen=True, forbid_unknown_fields=True):
    side_effect: bool = False
    evidence: bool = True
    trusted: bool = True
    approved: bool = False


def steps_of(
    events: Sequence[Mapping[str, Any]], policy: Policy, session_id: str
) -> Iterator[tuple[Policy, dict[str, Any]]]:
    """Each event's fields, after the policy to decide it under."""
    key = Ed25519PrivateKey.generate()
    tables = {name: t for name, t in tomllib.loads(policy.text).items() if name in _KEPT_TABLES}
    # In shadow mode an earlier handoff that this policy would refuse does not end the run.
    tables |= {"shadow": True, "reviewers": {"reviewer": public_key_of(key)}}
    current = stored_policy(tomli_w.dumps(tables))
    for number, event in enumerate(events):
        fields = {**event, "session_id": session_id}
        if fields.get("type") == "tool_call":
            recorded = msgspec.convert(fields.pop("recorded", {}), RecordedCall)
            table = msgspec.structs.asdict(recorded)
            table["access"] = "approve" if table.pop("approved") else "allow"
            current = stored_policy(tomli_w.dumps(tables | {"tools": {"*": table}}))
            if recorded.approved and isinstance(call := admit(fields, current.limits), ToolCall):
                yield current, _approval(call, f"approval-before-{number}", current, key)
        yield current, fields


def _approval(call: ToolCall, name: str, policy: Policy, key: Ed25519PrivateKey) -> dict[str, Any]:
    token = Token(
        format=TOKEN_FORMAT,
        reviewer=public_key_of(key),
        deployment=policy.tables.deployment,
        session_id=call.session_id,
        id=name,
        expires=1,
        action=Order.APPROVE,
        server=call.server,
        tool=call.tool,
        input_digest=input_digest(call.input),
    )
    named = {"session_id": call.session_id, "id": name, "parents": call.parents}
    return {"type": "approval", **named, "token": sign(token, key)}
