"""handrail eval."""

import json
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
    from handrail.analysis.evaluation.scoring import Rate, Report, Score
    from handrail.core.policy import Policy

_SHOWN_CHARACTERS = 200


@click.command()
@click.argument(
    "files",
    metavar="PAIRS...",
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
@click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
def command(
    files: tuple[Path, ...], policy: "Policy", mode: str | None, judge: str | None, as_json: bool
) -> None:
    """Score a policy on your own labelled pairs, and list the misses.

    Each line of PAIRS is a JSON object with "source", "handoff" and "label" ("faithful" or
    "drift"), and optionally "id", "set", "kind", "guardrail" and "numeric".

    Exits 0 whatever the score, 1 if the judge failed on any pair, and 2 if it could not run.
    """
    import msgspec

    from handrail.analysis.evaluation.pairs import read_pairs
    from handrail.analysis.evaluation.scoring import Scorer, report

    pairs = [pair for path in files for pair in read_pairs(path)]
    scorer = Scorer(policy.amended({"handoffs": {"mode": mode}}) if mode else policy, judge)
    with progress() as bar:
        scored = report([scorer.try_pair(pair) for pair in bar.track(pairs, description="Pairs")])
    if as_json:
        click.echo(json.dumps(msgspec.to_builtins(scored)))
    else:
        _show(scored)
    if scored.unjudged:
        first = scored.unjudged[0]
        err.print(
            printable(
                f"The judge failed on {len(scored.unjudged)} of {len(pairs)} pairs, which are left "
                f"out of the figures. The first is {first.id}: {first.judge_failure}"
            )
        )
        raise SystemExit(1)


def _show(scored: "Report") -> None:
    from handrail.core.wording import clipped

    # The misses come first, so that the figures are what stays on the screen.
    for miss in scored.misses:
        title = "Faithful blocked" if miss.blocked else "Drift missed"
        detail = miss.message if miss.blocked else clipped(miss.handoff, _SHOWN_CHARACTERS)
        name = f"{miss.id} ({miss.kind})" if miss.kind else str(miss.id)
        out.print(Text.assemble((title, "bold red"), f"  {printable(name)}  {printable(detail)}"))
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
