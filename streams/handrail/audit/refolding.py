"""The fold run again over one session, with the analyses that were recorded and no detector."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from handrail.core.analysis import Analysis, AnalysisRequest
from handrail.core.entries import ENGINE, Entry
from handrail.core.envelopes import Analysed, Answer, Envelope
from handrail.core.fold import advance, begin_step
from handrail.core.policy import Policy
from handrail.core.session import SessionState

Envelopes = Iterable[tuple[int, Envelope]]
"""One session's envelopes, each with its offset on the log."""


def of_other_engines(recorded: Sequence[Entry]) -> Sequence[Entry]:
    """The entries that this engine cannot write again: all up to another engine's last."""
    others = [number for number, entry in enumerate(recorded) if entry.header.engine != ENGINE]
    return recorded[: others[-1] + 1] if others else ()


def first_answers(envelopes: Envelopes) -> dict[int, tuple[int, Analysis]]:
    """The log's first answer to each of this engine's questions, with its offset."""
    answers: dict[int, tuple[int, Analysis]] = {}
    for offset, envelope in envelopes:
        match envelope.body:
            case Answer(question=seq, reply=Analysed(analysis)) if envelope.engine == ENGINE:
                answers.setdefault(seq, (offset, analysis))
    return answers


def analyses_in(recorded: Iterable[Entry]) -> dict[int, Analysis]:
    return {entry.header.seq: analysis for entry in recorded if (analysis := entry.analysis)}


def refold(
    session_id: str,
    recorded: Sequence[Entry],
    envelopes: Envelopes,
    policy_for: Callable[[str], Policy],
    analyses: Mapping[int, Analysis],
) -> Iterator[Entry]:
    """This engine's entries. They end early at a question that has no answer.

    What an earlier engine decided stands, and this one carries on from there, as a worker does.
    """
    earlier = of_other_engines(recorded)
    last_offset = earlier[-1].header.offset if earlier else -1
    begun: list[Entry] = []
    if len(recorded) > len(earlier) and recorded[len(earlier)].header.offset == last_offset:
        begun = [entry for entry in earlier if entry.header.offset == last_offset]
    session = SessionState(session_id, earlier[: len(earlier) - len(begun)])
    for offset, envelope in envelopes:
        if offset < last_offset or (offset == last_offset and not begun):
            continue
        work = begin_step(session, envelope, offset, policy_for(envelope.policy), begun)
        begun, advanced = [], advance(work, None)
        while isinstance(advanced, AnalysisRequest):
            if advanced.seq not in analyses:
                return
            advanced = advance(work, analyses[advanced.seq])
        yield from advanced.entries
