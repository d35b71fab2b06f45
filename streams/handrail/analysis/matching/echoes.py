"""If an agent passes 999 to a tool and the tool repeats it, 999 is still not evidence."""

from handrail.analysis.facts.figures import Amount, Figure, Identifier
from handrail.analysis.facts.passages import Passage
from handrail.analysis.lexicon.numbers import PAGING_WORDS
from handrail.analysis.matching.evidence import Evidence

_SPACES_IN_A_SENTENCE = 2


def is_echo(evidence: Evidence, given: Figure) -> bool:
    """Dates and IDs say what was looked up, and a side effect really ran with its amounts."""
    call = given.passage.block.call
    if call is None or not isinstance(given, Amount) or given.key not in call.figures:
        return False
    document = evidence.document_of(given.passage)
    if document.side_effect and not document.is_error:
        return all(
            len(argument.passage.stems) > 0
            and argument.passage.value.count(" ") >= _SPACES_IN_A_SENTENCE
            for argument in call.figures[given.key]
        )
    if not any(_supplies(argument, given) for argument in call.figures[given.key]):
        return False
    # The call may have had the figure from the evidence, and the result says something new of it.
    number = evidence.number_of(given.passage)
    return given.subject <= call.terms() or not any(
        isinstance(origin, Amount)
        and origin.face == given.face
        and evidence.number_of(origin.passage) < number
        and origin.passage.block.call is None
        for origin in evidence.occurrences(given)
    )


def _supplies(argument: Figure, given: Amount) -> bool:
    if isinstance(argument, Identifier):
        return given.is_money or not given.dimension
    words = argument.passage.label.text.split()
    if words and PAGING_WORDS.issuperset(words):
        return words[-1] in given.passage.words + given.passage.label.text.split()
    return isinstance(argument, Amount) and abs(argument.face) == abs(given.face)


def repeats_call(passage: Passage) -> bool:
    """Whether the passage is a sentence that its call supplied."""
    call = passage.block.call
    return (
        call is not None
        and passage.value.count(" ") >= _SPACES_IN_A_SENTENCE
        and passage.value in call.lowered
    )
