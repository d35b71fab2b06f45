"""The Python client: one API, in process or over Kafka. docs/client.md is its manual."""

from handrail.client.agents import AsyncTools, Run, Tools, Turn
from handrail.client.blocking import Call, Guard, Session
from handrail.client.calls import AsyncCall
from handrail.client.erasure import Erasure, Leftover
from handrail.client.errors import Refused, Undecided
from handrail.client.feeds import AsyncFeed, Feed
from handrail.client.guard import AsyncGuard
from handrail.client.notices import Notice
from handrail.client.reviewer import Reviewer, Scope
from handrail.client.session import AsyncSession
from handrail.client.snapshots import SnapshotError
from handrail.client.unknown_outcomes import is_outcome_unknown
from handrail.client.values import ResultNotKept
from handrail.ledger.projections import Pending, PendingCall, PendingFreeze

__all__ = [
    "AsyncCall",
    "AsyncFeed",
    "AsyncGuard",
    "AsyncSession",
    "AsyncTools",
    "Call",
    "Erasure",
    "Feed",
    "Guard",
    "Leftover",
    "Notice",
    "Pending",
    "PendingCall",
    "PendingFreeze",
    "Refused",
    "ResultNotKept",
    "Reviewer",
    "Run",
    "Scope",
    "Session",
    "SnapshotError",
    "Tools",
    "Turn",
    "Undecided",
    "is_outcome_unknown",
]
