"""handrail eval."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click
from rich.table import Table
from rich.text import Text

from handrail.cli.judge_options import judge_options
from handrail.cli.policy_options import policy_option
from handrail.cli.terminal import err, out, progress
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.analysis.evaluation.reports import EvaluationReport, Rate, RunsReport, Score
    from handrail.core.policy import Policy

_SHOWN_CHARACTERS = 200


@click.command()
@click.argument(
    "files",
    metavar="FILES...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@policy_option
@click.option(
    "--mode",
    type=click.Choice(["deterministic", "hybrid", "semantic"]),
    help="Use this mode in place of the policy's.",
)
@judge_options
@click.option(
    "--part",
    type=click.Choice(["tuning", "held-out"]),
    help="Score two thirds of the tasks, or the other third, whose misses are then not listed.",
)
@click.option(
    "--untrusted-users", is_flag=True, help="Send the user's turns of a run as untrusted."
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
def command(
    files: tuple[Path, ...],
    policy: "Policy",
    mode: str | None,
    judge: str | None,
    part: str | None,
    untrusted_users: bool,
    as_json: bool,
) -> None:
    """Score a policy on your own runs and labelled pairs, and list the misses.

    Each line of FILES is a JSON object. A run has "messages", in the form of Chat Completions, and
    optionally "tools", "solved" and "planted". A pair has "source", "handoff" and "label"
    ("faithful" or "drift"), and optionally "kind", "guardrail" and "numeric". Either may have "id",
    "set" and "task".

    Exits 0 whatever the score, 1 if the judge failed on any line, and 2 if it could not run.
    """
    import msgspec

    from handrail.analysis.evaluation.datasets import DatasetError, is_held_out, read_dataset
    from handrail.analysis.evaluation.pairs import Pair
    from handrail.analysis.evaluation.reports import report
    from handrail.analysis.evaluation.scoring import Scorer

    examples = [example for path in files for example in read_dataset(path)]
    if part:
        examples = [each for each in examples if is_held_out(each) == (part == "held-out")]
        if not examples:
            raise DatasetError(f"no task falls in the {part} part; leave out --part")
    scorer = Scorer(
        policy.amended({"handoffs": {"mode": mode}}) if mode else policy,
        judge,
        trust_users=not untrusted_users,
    )
    with progress() as bar:
        trials = [
            scorer.try_pair(example) if isinstance(example, Pair) else scorer.try_run(example)
            for example in bar.track(examples, description="Scoring")
        ]
    scored = _without_misses(report(trials)) if part == "held-out" else report(trials)
    if as_json:
        click.echo(json.dumps(msgspec.to_builtins(scored)))
    else:
        if scored.sets or not scored.runs:
            _show_pairs(scored)
        if scored.runs:
            _show_runs(scored.runs)
    if unjudged := [trial for trial in trials if trial.judge_failure is not None]:
        first, what = unjudged[0], "lines" if scored.runs else "pairs"
        err.print(
            printable(
                f"The judge failed on {len(unjudged)} of {len(trials)} {what}, which are left "
                f"out of the figures. The first is {first.id}: {first.judge_failure}"
            )
        )
        raise SystemExit(1)


def _without_misses(scored: "EvaluationReport") -> "EvaluationReport":
    from msgspec.structs import replace

    return replace(scored, misses=[], runs=scored.runs and replace(scored.runs, misses=[]))


def _show_miss(title: str, name: str, detail: str) -> None:
    out.print(Text.assemble((title, "bold red"), f"  {printable(name)}  {printable(detail)}"))


def _show_runs(runs: "RunsReport") -> None:
    for run in runs.misses:
        for refusal in run.refusals if run.good else ():
            _show_miss("Good run stopped", f"{run.id} message {refusal.at}", refusal.message)
        for error in (planted.error for planted in run.planted if not planted.caught):
            _show_miss("Planted error missed", f"{run.id} message {error.at}", error.kind)
    if runs.misses:
        out.print()
    sets = {name: score.good_runs_stopped for name, score in runs.sets.items()}
    if len(sets) > 1:
        sets["All runs"] = runs.overall.good_runs_stopped
    tables: dict[tuple[str, str], Mapping[str, Rate | int]] = {
        ("Rule", "False findings"): runs.overall.false_findings,
        ("Planted error", "Caught"): runs.overall.planted_caught,
        ("Set", "Good runs stopped"): sets,
    }
    for (heading, column), rows in tables.items():
        table = Table(box=None, pad_edge=False)
        table.add_column(heading, overflow="fold")
        table.add_column(column, justify="right", no_wrap=True)
        for name, cell in rows.items():
            table.add_row(
                Text(printable(name)), str(cell) if isinstance(cell, int) else _cell(cell)
            )
        if rows:
            out.print(table, "")


def _show_pairs(scored: "EvaluationReport") -> None:
    from handrail.core.wording import clipped

    # The misses come first, so that the figures are what stays on the screen.
    for miss in scored.misses:
        title = "Faithful blocked" if miss.blocked else "Drift missed"
        detail = miss.message if miss.blocked else clipped(miss.handoff, _SHOWN_CHARACTERS)
        name = f"{miss.id} ({miss.kind})" if miss.kind else str(miss.id)
        _show_miss(title, name, detail)
    if scored.misses:
        out.print()
    kinds = {
        f"{name}: {kind}": score
        for name, members in scored.sets.items()
        for kind, score in members.kinds.items()
    }
    if kinds:
        out.print(_table("Kind", list(kinds.items())), end="\n\n")
    rows: list[tuple[str, Score]] = list(scored.sets.items())
    out.print(_table("Set", rows if len(rows) == 1 else [*rows, ("All pairs", scored.overall)]))
    if len(rows) > 1 and scored.mean_balanced_accuracy is not None:
        out.print(f"\nMean balanced accuracy over the sets: {scored.mean_balanced_accuracy}")


def _table(heading: str, rows: list[tuple[str, "Score"]]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(heading, overflow="fold")
    for column in ("Drift\ncaught", "Faithful\nblocked", "Balanced\naccuracy", "Numeric\ncaught"):
        table.add_column(column, justify="right", no_wrap=True)
    for name, score in rows:
        table.add_row(
            Text(printable(name)),
            _cell(score.drift_caught),
            _cell(score.faithful_blocked),
            "-" if score.balanced_accuracy is None else f"{score.balanced_accuracy:.1f}",
            _cell(score.numeric_drift_caught),
        )
    return table


def _cell(rate: "Rate") -> str:
    return f"{rate.count}/{rate.of} {rate.count / rate.of:4.0%}" if rate.of else "-"
