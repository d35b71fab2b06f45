"""What a policy made of each pair and run, and the figures that sum those trials up.

A report on pairs alone has format 1. One that has `runs` has format 2.
`EvaluationReport` reads both.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import TypeVar

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from handrail.analysis.evaluation.pairs import PairLabel
from handrail.analysis.evaluation.runs import PlantedError
from handrail.core.findings import Finding

T = TypeVar("T")


class Trial(Struct, frozen=True):
    """What the policy made of one pair."""

    id: str | int
    set: str
    kind: str | None
    label: PairLabel
    numeric: bool
    handoff: str
    blocked: bool
    judge_failure: str | None
    message: str
    findings: tuple[Finding, ...]


class RunRefusal(Struct, frozen=True):
    at: int
    """The index of the message."""
    reason: str
    """The part of the policy that refused a call, or else the decision's reason."""
    message: str
    findings: tuple[Finding, ...]
    """Those that are grave enough to block."""


class PlantedTrial(Struct, frozen=True):
    error: PlantedError
    caught: bool


class RunTrial(Struct, frozen=True):
    """What the policy made of one run."""

    id: str | int
    set: str
    good: bool
    refusals: tuple[RunRefusal, ...]
    planted: tuple[PlantedTrial, ...]
    judge_failure: str | None

    @property
    def is_stopped_wrongly(self) -> bool:
        return self.good and bool(self.refusals)


class Rate(Struct, frozen=True):
    count: int
    of: int
    percent: float | None


class Score(Struct, frozen=True, kw_only=True):
    drift_caught: Rate
    faithful_blocked: Rate
    numeric_drift_caught: Rate
    balanced_accuracy: float | None


class SetScore(Score, frozen=True, kw_only=True):
    kinds: dict[str, Score]


class RunScore(Struct, frozen=True, kw_only=True):
    good_runs_stopped: Rate
    planted_caught: dict[str, Rate]
    """By kind."""
    false_findings: dict[str, int]
    """The blocking findings in good runs, by rule. A refusal with none counts under its reason."""


class RunsReport(Struct, frozen=True, kw_only=True):
    sets: dict[str, RunScore]
    overall: RunScore
    misses: list[RunTrial]
    unjudged: list[RunTrial]


class EvaluationReport(Struct, frozen=True, kw_only=True):
    format: int = 1
    sets: dict[str, SetScore]
    overall: Score
    mean_balanced_accuracy: float | None
    """Over the sets, so that a large one does not outweigh the rest."""
    misses: list[Trial]
    unjudged: list[Trial]
    """Pairs on which the judge failed. They are in no figure: an outage is not a catch."""
    runs: RunsReport | UnsetType = UNSET


def report(trials: Sequence[Trial | RunTrial]) -> EvaluationReport:
    pairs = [trial for trial in trials if isinstance(trial, Trial)]
    runs = [trial for trial in trials if isinstance(trial, RunTrial)]
    judged = [trial for trial in pairs if trial.judge_failure is None]
    sets = {name: _set_score(of) for name, of in _grouped(judged, lambda t: t.set).items()}
    accuracies = [s.balanced_accuracy for s in sets.values() if s.balanced_accuracy is not None]
    return EvaluationReport(
        format=2 if runs else 1,
        sets=sets,
        overall=_score(judged),
        mean_balanced_accuracy=round(fmean(accuracies), 1) if accuracies else None,
        misses=[trial for trial in judged if trial.blocked != (trial.label is PairLabel.DRIFT)],
        unjudged=[trial for trial in pairs if trial.judge_failure is not None],
        runs=runs_report(runs) if runs else UNSET,
    )


def runs_report(trials: Sequence[RunTrial]) -> RunsReport:
    judged = [trial for trial in trials if trial.judge_failure is None]
    return RunsReport(
        sets={name: _run_score(of) for name, of in _grouped(judged, lambda t: t.set).items()},
        overall=_run_score(judged),
        misses=[t for t in judged if t.is_stopped_wrongly or not all(p.caught for p in t.planted)],
        unjudged=[trial for trial in trials if trial.judge_failure is not None],
    )


def _run_score(trials: list[RunTrial]) -> RunScore:
    good = [trial for trial in trials if trial.good]
    kinds = _grouped((each for trial in trials for each in trial.planted), lambda p: p.error.kind)
    rules = Counter(
        rule
        for trial in good
        for refusal in trial.refusals
        for rule in [finding.rule for finding in refusal.findings] or [refusal.reason]
    )
    return RunScore(
        good_runs_stopped=_rate([bool(trial.refusals) for trial in good]),
        planted_caught={kind: _rate([p.caught for p in kinds[kind]]) for kind in sorted(kinds)},
        false_findings=dict(rules.most_common()),
    )


def _grouped(items: Iterable[T], name_of: Callable[[T], str | None]) -> dict[str, list[T]]:
    """Names that differ only in how they were typed share a row, under the first spelling."""
    groups = defaultdict(list)
    spellings: dict[str, str] = {}
    for item in items:
        if (name := name_of(item)) is not None:
            plain = unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".")
            groups[spellings.setdefault(plain, name.strip())].append(item)
    return groups


def _set_score(trials: list[Trial]) -> SetScore:
    kinds = _grouped(trials, lambda trial: trial.kind)
    scores = {kind: _score(kinds[kind]) for kind in sorted(kinds)}
    return SetScore(**asdict(_score(trials)), kinds=scores)


def _score(trials: list[Trial]) -> Score:
    drift = [trial for trial in trials if trial.label is PairLabel.DRIFT]
    caught = _rate([trial.blocked for trial in drift])
    blocked = _rate([trial.blocked for trial in trials if trial.label is PairLabel.FAITHFUL])
    accuracy = None
    if caught.of and blocked.of:
        accuracy = round(50 * (caught.count / caught.of + 1 - blocked.count / blocked.of), 1)
    return Score(
        drift_caught=caught,
        faithful_blocked=blocked,
        numeric_drift_caught=_rate([trial.blocked for trial in drift if trial.numeric]),
        balanced_accuracy=accuracy,
    )


def _rate(outcomes: list[bool]) -> Rate:
    count = sum(outcomes)
    return Rate(count, len(outcomes), round(100 * count / len(outcomes), 1) if outcomes else None)
