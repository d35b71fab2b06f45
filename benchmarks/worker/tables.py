"""The figures of one run, as the Markdown of docs/performance.md."""

import math
from dataclasses import dataclass, field

from handrail.kafka.admin import DEFAULT_PARTITIONS

RATES = (1_000, 10_000, 100_000, 1_000_000)
LOAD = 0.7
"""The share of its measured rate that a worker is sized for, so that it can catch up."""
PARTITIONS_A_WORKER = 2
_DAY_SECONDS = 86_400


@dataclass
class Tables:
    ratios: list[list[str]] = field(default_factory=list)
    figures: list[list[str]] = field(default_factory=list)
    sizing: list[list[str]] = field(default_factory=list)

    def compare(self, measure, ours, theirs, ratio, *, at_least=None, at_most=None):
        goal = ""
        if at_least is not None:
            goal = f"at least {at_least}: {'met' if ratio >= at_least else '**missed**'}"
        if at_most is not None:
            goal = f"at most {at_most}: {'met' if ratio <= at_most else '**missed**'}"
        self.ratios.append([measure, str(ours), str(theirs), f"{ratio:.2f}", goal])

    def report(self, measure, figure):
        self.figures.append([measure, str(figure)])

    def size(self, events_a_second, permanent_bytes, expiring_bytes):
        for rate in RATES:
            workers = math.ceil(rate / events_a_second / LOAD)
            dozens = math.ceil(workers * PARTITIONS_A_WORKER / DEFAULT_PARTITIONS)
            counts = [f"{count:,}" for count in (rate, workers, dozens * DEFAULT_PARTITIONS)]
            sizes = [rate * _DAY_SECONDS * each for each in (permanent_bytes, expiring_bytes)]
            self.sizing.append([*counts, *(f"{size / 1e12:,.1f} TB" for size in sizes)])

    def markdown(self):
        disks = ["Disk a day, kept for ever", "Disk a day, kept 7 days"]
        tables = [
            (["Measure", "Handrail", "Against", "Ratio", "Goal"], self.ratios),
            (["Measure", "Figure"], self.figures),
            (["Events a second", "Workers", "Partitions", *disks], self.sizing),
        ]
        return "\n\n".join(_table(header, rows) for header, rows in tables if rows)


def _table(header, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
