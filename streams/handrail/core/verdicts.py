"""The closed vocabularies of a decision. Every value is stored, so none may change."""

from enum import StrEnum


class Verdict(StrEnum):
    ALLOW = "allow"
    BLOCK = "block"
    FREEZE = "freeze"
    REUSE = "reuse"
    HOLD = "hold"


class Reason(StrEnum):
    # allow
    ACCEPTED = "accepted"
    APPROVED = "approved"
    SHADOW = "shadow"
    # reuse
    KEY_COMPLETED = "key_completed"
    # freeze; drift is a block while the agent has retries left
    DRIFT = "drift"
    FROZEN_BY_REVIEWER = "frozen_by_reviewer"
    # hold
    AWAITING_PARENT = "awaiting_parent"
    AWAITING_JUDGE = "awaiting_judge"
    AWAITING_HANDOFF = "awaiting_handoff"
    AWAITING_APPROVAL = "awaiting_approval"
    AWAITING_LOOKUP = "awaiting_lookup"
    AWAITING_LEASE = "awaiting_lease"
    AWAITING_RESULT = "awaiting_result"
    # block
    INVALID_EVENT = "invalid_event"
    OVER_LIMIT = "over_limit"
    SESSION_FROZEN = "session_frozen"
    SESSION_CLOSED = "session_closed"
    SESSION_RESET = "session_reset"
    PARENT_MISSING = "parent_missing"
    PARENT_REFUSED = "parent_refused"
    PARENT_DISCARDED = "parent_discarded"
    NO_SOURCE = "no_source"
    BLANK_TEXT = "blank_text"
    INVALID_CLAIM = "invalid_claim"
    JUDGE_FAILED = "judge_failed"
    ANALYSIS_FAILED = "analysis_failed"
    RULE_ERROR = "rule_error"
    TOOL_NOT_REGISTERED = "tool_not_registered"
    TOOL_DENIED = "tool_denied"
    UNGROUNDED_ARGUMENT = "ungrounded_argument"
    CAP_EXCEEDED = "cap_exceeded"
    OVER_BUDGET = "over_budget"
    DRIFT_UNRESOLVED = "drift_unresolved"
    ABANDONED = "abandoned"
    DRY_RUN = "dry_run"
    REJECTED = "rejected"
    APPROVAL_TIMEOUT = "approval_timeout"
    INVALID_TOKEN = "invalid_token"
    TOKEN_SPENT = "token_spent"
    NOT_AUTHORIZED = "not_authorized"
    ALREADY_DECIDED = "already_decided"
    KEY_CONFLICT = "key_conflict"
    IN_DOUBT = "in_doubt"
    LEASE_TIMEOUT = "lease_timeout"
    LEASES_UNAVAILABLE = "leases_unavailable"
    NOT_A_CALL = "not_a_call"
    ALREADY_STARTED = "already_started"
    ALLOW_EXPIRED = "allow_expired"
    RESULT_RECORDED = "result_recorded"
    NOT_FROZEN = "not_frozen"
    NOT_IN_DOUBT = "not_in_doubt"
    LEGAL_HOLD = "legal_hold"
    TOO_MANY_LEASES = "too_many_leases"
    RESULT_ERASED = "result_erased"


ACCEPTING = frozenset({Verdict.ALLOW, Verdict.REUSE})
"""The verdicts under which an event joins the lineage."""
