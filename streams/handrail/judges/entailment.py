"""The local judge: an entailment model reads each claim against the evidence nearest to it."""

import asyncio

from handrail.core.questions import JudgeRequest
from handrail.detect import Finding, Severity, Span
from handrail.judges.excerpts import Index
from handrail.judges.model import load_model
from handrail.judges.statements import statements
from handrail.judges.talk import is_talk, unwrapped

DEFAULT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"


class LocalJudge:
    """Loads `model`, a name on the Hugging Face Hub or a folder, at once."""

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        self._model = load_model(model)

    async def __call__(self, request: JudgeRequest) -> list[Finding]:
        loop = asyncio.get_running_loop()
        documents = request.evidence or request.parents
        index = await asyncio.to_thread(
            Index, (s for doc in documents for s in statements(doc.event_id, doc.text))
        )
        findings = []
        for claim in statements(request.event_id, request.text):
            text = unwrapped(claim.text)
            if is_talk(text) or not index.characters:
                continue
            premise = " ".join(statement.text for statement in index.excerpt(text, 600))
            [scores] = await loop.run_in_executor(
                self._model.thread, self._model.score, [(premise, text)]
            )
            if scores.entailment < 0.05:
                quote = request.text[claim.start : claim.end]
                span = Span(request.event_id, claim.start, claim.end, quote)
                message = f'{request.agent_id} says "{quote}"; the evidence does not support it'
                findings.append(Finding("judge_unsupported", Severity.MEDIUM, message, span))
        return findings
