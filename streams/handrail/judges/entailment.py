"""The local judge: an entailment model reads each claim against the evidence nearest to it.

1. Every claim is read against a short excerpt. Most are supported there, and cost no more.
2. A doubted claim is read again against other excerpts, since the fault may be the excerpt's. One
   reading that supports it is enough.
"""

import asyncio
from collections.abc import Iterator

from handrail.core.questions import JudgeRequest
from handrail.core.wording import quoted
from handrail.detect import Finding, Severity, Span
from handrail.judges.claims import Claim, claims_of
from handrail.judges.excerpts import Index
from handrail.judges.model import Scores, load_model
from handrail.judges.protocol import JudgeError
from handrail.judges.statements import Statement, evidence_statements

DEFAULT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
MAX_CLAIMS = 500
MAX_OBJECTIONS = 3
"""Reading on would only risk the time-out, which under `on_failure = "warn"` is a pass."""

_BATCH_CLAIMS = 4
_NARROW_CHARACTERS, _FIRST_CHARACTERS, _WIDE_CHARACTERS = 200, 600, 1500

_SUPPORT_BAR = 0.35
"""Shared among a handoff's claims, or a long faithful one would be sure to trip on some claim."""
_LOWEST_BAR = 0.01
"""Padding cannot lower the bar past this. It is also the bar for fields, which the model doubts."""
_CONTRADICTION_BAR = 0.9

Excerpt = list[Statement]


class LocalJudge:
    """Loads `model`, a name on the Hugging Face Hub or a folder, at once."""

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        self._model = load_model(model)

    async def __call__(self, request: JudgeRequest) -> list[Finding]:
        index, claims = await asyncio.to_thread(_prepare, request)
        bar = max(_SUPPORT_BAR / max(len(claims), 1), _LOWEST_BAR)
        doubted = []
        for start in range(0, len(claims), _BATCH_CLAIMS):
            batch = claims[start : start + _BATCH_CLAIMS]
            for (claim, excerpt), scores in zip(batch, await self._read(batch), strict=True):
                if _doubts(claim, excerpt, scores, bar):
                    doubted.append((claim, excerpt, scores))
        findings = []
        for claim, first, scores in sorted(doubted, key=lambda doubt: -doubt[2].contradiction):
            if finding := await self._objection(request, index, claim, first, scores, bar):
                findings.append(finding)
            if len(findings) == MAX_OBJECTIONS:
                break
        return findings

    async def _objection(
        self,
        request: JudgeRequest,
        index: Index,
        claim: Claim,
        first: Excerpt,
        scores: Scores,
        bar: float,
    ) -> Finding | None:
        contradicted = scores.contradiction >= _CONTRADICTION_BAR
        others = await asyncio.to_thread(list, _other_excerpts(index, claim, first, contradicted))
        for excerpt in others:
            [again] = await self._read([(claim, excerpt)])
            if not _doubts(claim, first, again, bar):
                return None
        nearest = await asyncio.to_thread(index.nearest, claim.text)
        return _finding(request, claim, nearest, contradicted)

    async def _read(self, batch: list[tuple[Claim, Excerpt]]) -> list[Scores]:
        """One batch a job, so that cancellation stops the work and other handoffs get a turn."""
        pairs = [(" ".join(s.text for s in excerpt), claim.text) for claim, excerpt in batch]
        return await asyncio.wrap_future(self._model.thread.submit(self._model.score, pairs))


def _prepare(request: JudgeRequest) -> tuple[Index, list[tuple[Claim, Excerpt]]]:
    # Earlier handoffs vouch for nothing, or drift could pass in small steps.
    index = Index(s for document in request.evidence for s in evidence_statements(document))
    claims: list[tuple[Claim, Excerpt]] = []
    for claim in claims_of(request, index):
        if len(claims) == MAX_CLAIMS:
            raise JudgeError(f"the local judge reads at most {MAX_CLAIMS} claims in a handoff")
        claims.append((claim, index.excerpt(claim.text, _FIRST_CHARACTERS)))
    return index, claims


def _doubts(claim: Claim, excerpt: Excerpt, scores: Scores, bar: float) -> bool:
    if not claim.needs_support:
        return scores.contradiction >= _CONTRADICTION_BAR
    from_fields = any(statement.from_fields for statement in excerpt)
    return scores.entailment < (_LOWEST_BAR if from_fields else bar)


def _other_excerpts(
    index: Index, claim: Claim, first: Excerpt, contradicted: bool
) -> Iterator[Excerpt]:
    """Cheapest first."""
    wide = index.excerpt(claim.text, _WIDE_CHARACTERS)
    # A few words out of context must not outvote the passage that denies them.
    if wide != first and not contradicted:
        yield index.excerpt(claim.text, _NARROW_CHARACTERS)
    # Tool results change with time: "pending" in one does not deny "refunded" in the next.
    latest = [statement for statement in first if statement.event_id == first[-1].event_id]
    if latest != first and claim.needs_support:
        yield latest
    if wide != first:
        yield wide


def _finding(
    request: JudgeRequest, claim: Claim, nearest: Statement | None, contradicted: bool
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
