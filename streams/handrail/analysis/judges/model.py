"""The one place that touches PyTorch and Transformers."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from handrail.analysis.judges.objections import one_line
from handrail.analysis.judges.protocol import JudgeError

MAX_TOKENS = 512


class EntailmentScores(NamedTuple):
    entailment: float
    contradiction: float


class EntailmentModel:
    """A classifier of (premise, hypothesis) pairs."""

    def __init__(self, name: str) -> None:
        if name.startswith((".", "/", "~")):
            name = str(Path(name).expanduser())
            if not Path(name).is_dir():
                raise JudgeError(f"the local judge's model folder {name} does not exist")
        self._tokenizer, self._network = _pretrained(name)
        labels = {label.lower(): int(i) for i, label in self._network.config.id2label.items()}
        if not {"entailment", "contradiction"} <= labels.keys():
            raise JudgeError(
                f'the local judge needs a model with the labels "entailment" and "contradiction"; '
                f"{name} has {one_line(', '.join(labels), 100)}"
            )
        self._columns = [labels["entailment"], labels["contradiction"]]
        # One thread: PyTorch spreads a batch over the cores, and a tokenizer cannot be shared.
        self.thread = ThreadPoolExecutor(1, thread_name_prefix="handrail-model")

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[EntailmentScores]:
        import torch

        batch = self._tokenizer(
            [premise for premise, _ in pairs],
            [hypothesis for _, hypothesis in pairs],
            padding=True,
            truncation=True,
            max_length=MAX_TOKENS,
            return_tensors="pt",
        )
        with torch.inference_mode():
            chances = self._network(**batch).logits.float().softmax(-1)
        if not chances.isfinite().all():
            raise JudgeError("the local judge's model gave scores that are not numbers")
        return [EntailmentScores(*row) for row in chances[:, self._columns].tolist()]


@functools.cache
def load_model(name: str) -> EntailmentModel:
    """Weights take about a gigabyte, so every judge in the process shares one copy."""
    return EntailmentModel(name)


def _pretrained(name: str) -> tuple[Any, Any]:
    try:
        import torch
        from transformers import AutoModelForSequenceClassification, AutoTokenizer
    except ImportError as error:
        raise JudgeError(
            f'the local judge needs the judge extra ({error}); run pip install ".[judge]" in '
            "Handrail's folder, or name another judge"
        ) from error
    try:
        # Safetensors and no remote code, so that loading a model runs nothing of its author's.
        network = AutoModelForSequenceClassification.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False
        )
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        raise JudgeError(
            f"cannot load the local judge's model {name}: {one_line(str(error), 300)}"
        ) from error
    # Half precision is three times as fast on a CPU made for it, and very slow on any other.
    cpu: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    is_native = cpu.get("avx512_bf16") or cpu.get("amx_bf16")
    return tokenizer, network.to(torch.bfloat16 if is_native else torch.float32).eval()
