"""What the local judge catches and what it stops wrongly, and the CPU that it takes.

    python -m benchmarks.judge [--pairs N] [--runs N] [--part held-out|tuning] [--scores FILE]

Needs the `judge` extra. Public pairs and recorded runs are read from the folders `drift` and `runs`
in `--data`, and left out if those are missing. The model runs on one thread.
"""

import argparse
import sqlite3
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median

import torch
from msgspec.structs import replace

from handrail.analysis.evaluation.datasets import read_pairs, read_runs
from handrail.analysis.evaluation.pairs import Pair
from handrail.analysis.evaluation.reports import Score, Trial, report
from handrail.analysis.evaluation.runs import RecordedRun
from handrail.analysis.evaluation.scoring import Scorer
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


def good_runs(path: Path, count: int | None) -> list[RecordedRun]:
    runs = [run for run in read_runs(path) if run.is_good]
    return sorted(runs, key=lambda run: _hash(str(run.id)))[:count]


def _hash(text: str) -> int:
    return zlib.crc32(text.encode())


def scorer_for(mode: str, judge: LocalJudge) -> Scorer:
    policy = Policy(f'handoffs.mode = "{mode}"\njudge.timeout_seconds = 3600')
    return Scorer(policy, None if mode == "deterministic" else judge)


def measure(
    pairs: list[Pair], judge: LocalJudge, readings: Readings
) -> tuple[list[Score], list[float]]:
    """A score for each mode, and the model's CPU seconds for each pair when it reads them all."""
    scores, seconds = [], []
    for mode in MODES:
        scorer = scorer_for(mode, judge)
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


def print_runs(sets: dict[str, list[RecordedRun]], judge: LocalJudge, readings: Readings) -> None:
    print("Good runs stopped\n")
    row("Set", "Good runs", *MODES.values(), "CPU s a run, median / most")
    row(*["---"] * 6)
    totals = [0] * len(MODES)
    for name, runs in sets.items():
        stopped, seconds = [], []
        for mode in MODES:
            scorer = scorer_for(mode, judge)
            stopped.append(0)
            for run in runs:
                before = readings.seconds
                trial = scorer.try_run(replace(run, planted=[]))
                stopped[-1] += trial.is_stopped_wrongly
                if mode == "semantic":
                    seconds.append(readings.seconds - before)
        totals = [total + count for total, count in zip(totals, stopped, strict=True)]
        row(name, len(runs), *stopped, f"{median(seconds):.1f} / {max(seconds):.1f}")
    row("All", sum(map(len, sets.values())), *totals, "")
    print()


def print_pairs(sets: dict[str, list[Pair]], judge: LocalJudge, readings: Readings) -> None:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--data", type=Path, default=HERE.parent.parent / "shared/data")
    parser.add_argument("--part", choices=PARTS, default="held-out", help="of the pairs")
    parser.add_argument("--pairs", type=int, help="at most this many of each set")
    parser.add_argument("--runs", type=int, help="at most this many of each set")
    parser.add_argument("--scores", default=":memory:", help="keep the model's scores in a file")
    options = parser.parse_args()

    torch.set_num_threads(1)
    judge, readings = LocalJudge(options.model), Readings(options.model, options.scores)
    paths = sorted(options.data.glob("runs/*.jsonl"))
    runs = {path.stem: good_runs(path, options.runs) for path in paths}
    if runs := {name: found for name, found in runs.items() if found}:
        print_runs(runs, judge, readings)
    if options.pairs != 0:
        paths = [options.data / f"drift/{name}.jsonl" for name in (*PUBLIC, "handoffs")]
        sets = {p.stem: sample(p, options.part, options.pairs) for p in paths if p.exists()}
        sets["judge_pairs"] = sample(HERE / "judge_pairs.jsonl", None, options.pairs)
        print_pairs(sets, judge, readings)


if __name__ == "__main__":
    main()
