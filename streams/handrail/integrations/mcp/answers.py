"""What a client answers when a tool asks for more input, as the policy and a reviewer see it.

An answer can decide what a tool does as much as an argument can. So it is judged as input: each
field of a filled-in form under its own name, and the answers whole under `inputResponses`.
"""

from msgspec import Struct

from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.integrations.mcp.messages import Message, folded, table_in

MEMBER = "inputResponses"


class JudgedAnswers(Struct, frozen=True):
    input: Message
    """The call's arguments, with the answers."""
    names: frozenset[str]
    """The members of `input` that the answers set."""
    changed: tuple[str, ...]
    """The arguments to which they give another value."""
    has_data: bool
    """Whether they say more than "accept", "decline" or "cancel"."""


def judged_with(arguments: Message, answers: Message) -> JudgedAnswers:
    """Raises HandrailError if one input cannot stand for both."""
    fields: Message = {}
    has_data = False
    for key, answer in answers.items():
        is_form = isinstance(answer, dict) and answer.keys() <= {"action", "content", "_meta"}
        has_data = has_data or not is_form or bool(answer.get("content"))
        form = table_in(answer, "content") if "action" in table_in(answers, key) else {}
        for name, value in form.items():
            if fields.setdefault(name, value) != value:
                raise HandrailError(f"its answers give {quoted(name)} two values")
    spellings = {folded(name): name for name in (*arguments, MEMBER)}
    for name in fields:
        if (other := spellings.setdefault(folded(name), name)) != name:
            raise HandrailError(f"{quoted(name)} and {quoted(other)} differ only in case")
    if MEMBER in arguments or MEMBER in fields:
        raise HandrailError(f'an argument named "{MEMBER}" cannot go with answers')
    return JudgedAnswers(
        arguments | fields | {MEMBER: answers},
        frozenset({*fields, MEMBER}),
        tuple(name for name, value in fields.items() if arguments.get(name, value) != value),
        has_data,
    )
