"""Which answerer takes which question. The worker and the in-process engine both go through here.

A question about language is not among these. It belongs to no entry, since the step that asks it
has yet to finish: see `core.fold`.
"""

from typing import Protocol, TypeVar

from handrail.core.questions import Ask, Question

T_co = TypeVar("T_co", covariant=True)


class Answerers(Protocol[T_co]):
    def wait_for_deadline(self, question: Question) -> T_co: ...

    def ask_judge(self, question: Question) -> T_co: ...

    def ask_leases(self, question: Question) -> T_co: ...


def dispatch(question: Question, answerers: Answerers[T_co]) -> T_co:
    if question.ask is Ask.DEADLINE:
        return answerers.wait_for_deadline(question)
    if question.ask is Ask.JUDGE:
        return answerers.ask_judge(question)
    return answerers.ask_leases(question)


def seconds_left(question: Question, now_ms: int) -> float:
    return ((question.deadline or 0) - now_ms) / 1000
