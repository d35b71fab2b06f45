"""What makes missing content sound: a later entry that holds a reviewer's order to erase it."""

from collections.abc import Iterable
from hashlib import sha256

from handrail.core.entries import Entry
from handrail.core.policy import PolicyError, stored_policy
from handrail.core.tokens import InvalidToken, Order, verify


def lacks_content(entry: Entry) -> bool:
    """True of an erased entry, and of one that an export withholds."""
    return not entry.salt and not entry.content


def erasure_in(entries: Iterable[Entry]) -> Entry | None:
    return next((entry for entry in entries if entry.is_erasure), None)


def flaw_in(erasure: Entry) -> str | None:
    """Why this erasure entry does not show that a reviewer ordered it, if it does not."""
    header, policy_text = erasure.header, erasure.policy_text or ""
    if sha256(policy_text.encode()).hexdigest() != header.policy:
        return "it does not hold the policy that it was decided under"
    try:
        policy = stored_policy(policy_text)
        token = verify(erasure.token or "", policy.reviewer_names)
    except (PolicyError, InvalidToken) as error:
        return str(error)
    wanted = (Order.ERASE, header.session_id, policy.tables.deployment)
    if (token.action, token.session_id, token.deployment) != wanted:
        return "its token is not an order to erase this session"
    name = policy.reviewer_names[token.reviewer]
    if header.reviewers != (name,) or name not in policy.reviewers_for(Order.ERASE):
        return "its token is not from the reviewer that it names, or that one may not erase"
    return None
