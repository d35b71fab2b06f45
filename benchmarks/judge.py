"""What the local judge catches, alone and with the rules, and the CPU that it takes.

    python -m benchmarks.judge [--model NAME] [--part held-out|tuning] [--pairs N] [--scores FILE]

Needs the `judge` extra. The public sets are read from `--data`, and left out if it is missing.
A set is split by source, so that no document is in both parts. The model runs on one thread.
"""

import argparse
import sqlite3
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median

import torch

from handrail.analysis.evaluation.pairs import Pair, read_pairs
from handrail.analysis.evaluation.scoring import Score, Scorer, Trial, report
from handrail.analysis.judges import LocalJudge
from handrail.analysis.judges.local import DEFAULT_MODEL
from handrail.analysis.judges.model import EntailmentScores, load_model
from handrail.core.policy import Policy

HERE = Path(__file__).parent
PUBLIC = ("summedits", "bump", "ragtruth_summary", "equate")
PARTS = ("tuning", "held-out")
MODES = {"deterministic": "Rules", "semantic": "Judge", "hybrid": "Both"}


class Readings:
    """Keeps each of the model's scores with its CPU time, so that it is computed once."""

    def __init__(self, name: str, file: str) -> None:
        self.seconds = 0.0
        self._name = name
        model = load_model(name)
        self._score, model.score = model.score, self.score
        self._kept = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
        self._kept.execute(
            "create table if not exists scores(model, premise, claim, entailment, contradiction,"
            " seconds, primary key(model, premise, claim))"
        )

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[EntailmentScores]:
        if new := [pair for pair in pairs if self._row(pair) is None]:
            started = time.process_time()
            scores = self._score(new)
            seconds = (time.process_time() - started) / len(new)
            self._kept.executemany(
                "replace into scores values (?, ?, ?, ?, ?, ?)",
                [(self._name, *pair, *row, seconds) for pair, row in zip(new, scores, strict=True)],
            )
        rows = [self._row(pair) for pair in pairs]
        self.seconds += sum(row[2] for row in rows)
        return [EntailmentScores(*row[:2]) for row in rows]

    def _row(self, pair: tuple[str, str]) -> tuple[float, float, float]:
        return self._kept.execute(
            "select entailment, contradiction, seconds from scores"
            " where model = ? and premise = ? and claim = ?",
            (self._name, *pair),
        ).fetchone()


def sample(path: Path, part: str | None, count: int | None) -> list[Pair]:
    pairs = [pair for pair in read_pairs(path) if part in (None, PARTS[_hash(pair.source) % 2])]
    return sorted(pairs, key=lambda pair: _hash(pair.handoff))[:count]


def _hash(text: str) -> int:
    return zlib.crc32(text.encode())


def measure(
    pairs: list[Pair], judge: LocalJudge, readings: Readings
) -> tuple[list[Score], list[float]]:
    """A score for each mode, and the model's CPU seconds for each pair when it reads them all."""
    scores, seconds = [], []
    for mode in MODES:
        policy = Policy(f'handoffs.mode = "{mode}"\njudge.timeout_seconds = 600')
        scorer = Scorer(policy, None if mode == "deterministic" else judge)
        trials: list[Trial] = []
        for pair in pairs:
            before = readings.seconds
            trials.append(scorer.try_pair(pair))
            if trials[-1].judge_failure:
                raise SystemExit(f"{pair.id}: {trials[-1].judge_failure}")
            if mode == "semantic":
                seconds.append(readings.seconds - before)
        scores.append(report(trials).overall)
    return scores, seconds


def figures(score: Score) -> tuple[float, float, float]:
    return score.drift_caught.percent, score.faithful_blocked.percent, score.balanced_accuracy


def cell(caught: float, blocked: float, accuracy: float) -> str:
    return f"{caught:.0f} / {blocked:.0f} / {accuracy:.1f}"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--data", type=Path, default=HERE.parent.parent / "shared/data/drift")
    parser.add_argument("--part", choices=PARTS, default="held-out")
    parser.add_argument("--pairs", type=int, help="at most this many of each set")
    parser.add_argument("--scores", default=":memory:", help="keep the model's scores in a file")
    options = parser.parse_args()

    torch.set_num_threads(1)
    judge, readings = LocalJudge(options.model), Readings(options.model, options.scores)
    paths = [options.data / f"{name}.jsonl" for name in (*PUBLIC, "handoffs")]
    sets = {path.stem: sample(path, options.part, options.pairs) for path in paths if path.exists()}
    for name in ("detector_pairs", "judge_pairs"):
        sets[name] = sample(HERE / f"{name}.jsonl", None, options.pairs)

    print("Drift caught % / faithful blocked % / balanced accuracy\n")
    row("Set", "Pairs", *MODES.values(), "CPU s a pair, median / most")
    row(*["---"] * 6)
    public = []
    for name, pairs in sets.items():
        scores, seconds = measure(pairs, judge, readings)
        cost = f"{median(seconds):.2f} / {max(seconds):.1f}"
        row(name, len(pairs), *(cell(*figures(score)) for score in scores), cost)
        if name in PUBLIC:
            public.append([figures(score) for score in scores])
            if len(public) == len(PUBLIC):
                means = [map(fmean, zip(*mode, strict=True)) for mode in zip(*public, strict=True)]
                row("Mean of these four", "", *(cell(*mean) for mean in means), "")


if __name__ == "__main__":
    main()
