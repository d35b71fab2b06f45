"""The topics' names, and which partition holds a session."""

from collections.abc import Mapping

from msgspec import Struct

DEFAULT_PREFIX = "handrail"
MESSAGE_BYTES = 16 * 2**20
"""The largest record that a client sends. The topics' own limit follows from the policy."""

_INPUT_TOPIC_OF = {
    "source": "handoffs",
    "handoff": "handoffs",
    "close": "handoffs",
    "tool_call": "tool-calls",
    "tool_start": "tool-calls",
    "tool_result": "tool-calls",
    "approval": "approvals",
    "reset": "approvals",
    "freeze": "approvals",
    "settle": "approvals",
    "erase": "approvals",
}


class Topics(Struct, frozen=True):
    prefix: str = DEFAULT_PREFIX

    @property
    def handoffs(self) -> str:
        return f"{self.prefix}.handoffs"

    @property
    def tool_calls(self) -> str:
        return f"{self.prefix}.tool-calls"

    @property
    def approvals(self) -> str:
        return f"{self.prefix}.approvals"

    @property
    def log(self) -> str:
        return f"{self.prefix}.log"

    @property
    def ledger(self) -> str:
        return f"{self.prefix}.ledger"

    @property
    def questions(self) -> str:
        return f"{self.prefix}.questions"

    @property
    def decisions(self) -> str:
        return f"{self.prefix}.decisions"

    @property
    def dead_letters(self) -> str:
        return f"{self.prefix}.dead-letters"

    @property
    def policies(self) -> str:
        """Each record's key is a policy's digest, and its value the TOML text in UTF-8."""
        return f"{self.prefix}.policies"

    @property
    def keys(self) -> str:
        """Compacted. The keys under which sessions' content is encrypted."""
        return f"{self.prefix}.keys"

    @property
    def retained(self) -> str:
        """Compacted. What must outlast the archiving of a session's entries."""
        return f"{self.prefix}.retained"

    @property
    def inputs(self) -> Mapping[str, frozenset[str]]:
        """Each input topic, with the event types that it takes."""
        return {
            topic: frozenset(kind for kind in _INPUT_TOPIC_OF if self.for_event(kind) == topic)
            for topic in (self.handoffs, self.tool_calls, self.approvals)
        }

    @property
    def all(self) -> tuple[str, ...]:
        internal = (self.log, self.ledger, self.questions, self.policies, self.keys, self.retained)
        return (*self.inputs, *internal, self.decisions, self.dead_letters)

    def for_event(self, event_type: str) -> str:
        """The topic for an event. An unknown type goes to handoffs, where it gets its `block`."""
        return f"{self.prefix}.{_INPUT_TOPIC_OF.get(event_type, 'handoffs')}"


def partition_for(session_id: str, partitions: int) -> int:
    """As Java's and aiokafka's default partitioners place the session's ID."""
    from aiokafka.partitioner import murmur2

    return int((murmur2(session_id.encode()) & 0x7FFFFFFF) % partitions)
