"""Which of a trace's tools act on the world, where the policy does not say.

"I cancelled it" is true only after a successful call with a side effect. With no policy there would
be none, and every such report would be refused. So a tool is taken to act unless the trace declares
otherwise or its name says that it only reads.
"""

import re

from handrail.core.limits import NAME_CHARACTERS
from handrail.core.policy import Policy
from handrail.core.wording import clipped
from handrail.traces.graph import NodeKind, Trace

MAX_ASSUMED_TOOLS = 300
"""Each becomes a table of the policy, whose size is limited."""

_READS_ANYWHERE = frozenset(
    "get search lookup fetch find retrieve retriever retrieval describe grep glob".split()  # noqa: SIM905
)
_READS_AS_VERB = frozenset(
    """list read look query check view show preview inspect browse count calculate calculator
    compute estimate think validate verify is has can""".split()  # noqa: SIM905
)
_READS_AS_NOUN = frozenset("details info status history".split())  # noqa: SIM905
_ACTS = frozenset(
    """set update change edit create add delete remove send save clear write replace mark
    reset""".split()  # noqa: SIM905
)
_NAMESPACE = re.compile(r".*(?:__|[./:])(?=.)", re.DOTALL)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def acting_tools(trace: Trace, policy: Policy) -> list[str]:
    """The tools that the policy has no table for, and that are taken to have side effects."""
    labels = (node.label for node in trace.nodes if node.kind is NodeKind.TOOL)
    acting = [
        name
        for name in dict.fromkeys(clipped(label, NAME_CHARACTERS) for label in labels)
        # As a table's name, a star would match other tools.
        if "*" not in name
        and policy.rule_for(name) is None
        and trace.side_effects.get(name, not only_reads(name))
    ]
    return acting[:MAX_ASSUMED_TOOLS]


def only_reads(tool: str) -> bool:
    words = [word.lower() for word in _WORD.findall(_NAMESPACE.sub("", tool, count=1))]
    if not words or words[0] in _ACTS or words[:2] in (["check", "in"], ["check", "out"]):
        return False
    if not {"and", "or"}.isdisjoint(words):
        return _ACTS.isdisjoint(words) and words[0] in _READS_ANYWHERE and "and" not in words
    # The first word of three or more may be a service's name, as in `slack_list_channels`.
    verbs = words[:2] if len(words) > 2 else words[:1]
    return (
        not _READS_ANYWHERE.isdisjoint(words)
        or not _READS_AS_VERB.isdisjoint(verbs)
        or (len(words) <= 2 and words[-1] in _READS_AS_NOUN)
    )
