"""The local judge: an entailment model reads each claim against the evidence nearest to it.

`scope` says which claims those are.

1. Every claim is read against a short excerpt. Most are supported there, and cost no more.
2. A doubted claim is read again against a wide one, since the fault may be the excerpt's.
3. If it is still doubted, the latest of the excerpt's documents may yet support it.
"""

import asyncio
from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

from handrail.analysis.judges.claims import JudgedClaim, claims_of
from handrail.analysis.judges.excerpts import ExcerptIndex
from handrail.analysis.judges.model import EntailmentScores, load_model
from handrail.analysis.judges.protocol import JudgeError
from handrail.analysis.judges.scope import ReadingScope
from handrail.analysis.judges.statements import Statement, evidence_statements
from handrail.analysis.judges.thresholds import CONTRADICTED, Threshold, pooled, threshold_for
from handrail.core.findings import Finding, Severity, Span
from handrail.core.questions import JudgeRequest
from handrail.core.wording import quoted

DEFAULT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
MAX_CLAIMS = 500
MAX_OBJECTIONS = 3
"""Reading on would only risk the time-out, which under `on_failure = "warn"` is a pass."""

_BATCH_CLAIMS = 4
_FIRST_CHARACTERS, _WIDE_CHARACTERS = 600, 1700

Excerpt = list[Statement]


class _Reading(NamedTuple):
    claim: JudgedClaim
    excerpt: Excerpt
    threshold: Threshold


class LocalJudge:
    """Loads `model`, a name on the Hugging Face Hub or a folder, at once."""

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        self._model = load_model(model)

    async def __call__(self, request: JudgeRequest) -> list[Finding]:
        index, cases = await asyncio.to_thread(_prepare, request)
        doubted = []
        for start in range(0, len(cases), _BATCH_CLAIMS):
            batch = cases[start : start + _BATCH_CLAIMS]
            readings = await self._read([(case.excerpt, case.claim) for case in batch])
            doubted += [
                (c, r) for c, r in zip(batch, readings, strict=True) if c.threshold.doubts(r)
            ]
        findings = []
        for case, first in sorted(doubted, key=lambda doubt: -doubt[1].contradiction):
            if scores := await self._lasting_doubt(index, case, first):
                nearest = await asyncio.to_thread(index.nearest, case.claim.text)
                contradicted = scores.contradiction >= CONTRADICTED
                findings.append(_finding(request, case.claim, nearest, contradicted))
            if len(findings) == MAX_OBJECTIONS:
                break
        return findings

    async def _lasting_doubt(
        self, index: ExcerptIndex, case: _Reading, scores: EntailmentScores
    ) -> EntailmentScores | None:
        claim, excerpt, threshold = case
        wide = await asyncio.to_thread(index.excerpt, claim.text, _WIDE_CHARACTERS)
        if wide != excerpt:
            scores = pooled([scores, *await self._read([(wide, claim)])])
        if not threshold.doubts(scores):
            return None
        # Tool results change with time: "pending" in one does not deny "refunded" in the next.
        latest = [statement for statement in excerpt if statement.event_id == excerpt[-1].event_id]
        if latest != excerpt:
            [alone] = await self._read([(latest, claim)])
            if alone.entailment > 0.5:
                return None
        return scores

    async def _read(self, batch: Sequence[tuple[Excerpt, JudgedClaim]]) -> list[EntailmentScores]:
        """One batch a job, so that cancellation stops the work and other handoffs get a turn."""
        pairs = [(" ".join(s.text for s in excerpt), claim.text) for excerpt, claim in batch]
        return await asyncio.wrap_future(self._model.thread.submit(self._model.score, pairs))


def _prepare(request: JudgeRequest) -> tuple[ExcerptIndex, list[_Reading]]:
    # Earlier handoffs vouch for nothing, or drift could pass in small steps.
    documents = [read for each in request.evidence if (read := list(evidence_statements(each)))]
    index = ExcerptIndex(chain.from_iterable(documents))
    scope = ReadingScope(request.text, documents)
    claims = list(islice(claims_of(request, index, scope), MAX_CLAIMS + 1))
    if len(claims) > MAX_CLAIMS:
        raise JudgeError(f"the local judge reads at most {MAX_CLAIMS} claims in a handoff")
    cases = []
    for claim in claims:
        excerpt = [claim.passage] if claim.passage else index.excerpt(claim.text, _FIRST_CHARACTERS)
        threshold = threshold_for(
            claim,
            claims=len(claims),
            fields=_is_mostly_fields(excerpt),
            short=index.characters <= _FIRST_CHARACTERS,
            seen_whole=index.characters <= _WIDE_CHARACTERS,
        )
        cases.append(_Reading(claim, excerpt, threshold))
    return index, cases


def _is_mostly_fields(excerpt: Excerpt) -> bool:
    return sum(len(s.text) if s.from_fields else -len(s.text) for s in excerpt) > 0


def _finding(
    request: JudgeRequest, claim: JudgedClaim, nearest: Statement | None, contradicted: bool
) -> Finding:
    says = f"{request.agent_id} says {quoted(claim.span.quote)}"
    evidence = None
    message = f"{says}; nothing in the evidence supports it"
    if nearest and nearest.end:
        document = next(doc for doc in request.evidence if doc.event_id == nearest.event_id)
        quote = document.text[nearest.start : nearest.end]
        evidence = Span(nearest.event_id, nearest.start, nearest.end, quote)
        relation = "contradicts" if contradicted else "does not support"
        message = f"{says}; the evidence {relation} it, and comes closest with {quoted(quote)}"
    if contradicted and evidence:
        return Finding("judge_contradiction", Severity.HIGH, message, claim.span, evidence)
    return Finding("judge_unsupported", Severity.MEDIUM, message, claim.span, evidence)
