"""The figures of one run, as the Markdown of docs/performance.md."""

from dataclasses import dataclass, field


@dataclass
class Tables:
    ratios: list[list[str]] = field(default_factory=list)
    figures: list[list[str]] = field(default_factory=list)

    def compare(self, measure, ours, theirs, ratio, *, at_least=None, at_most=None):
        goal = ""
        if at_least is not None:
            goal = f"at least {at_least}: {'met' if ratio >= at_least else '**missed**'}"
        if at_most is not None:
            goal = f"at most {at_most}: {'met' if ratio <= at_most else '**missed**'}"
        self.ratios.append([measure, str(ours), str(theirs), f"{ratio:.2f}", goal])

    def report(self, measure, figure):
        self.figures.append([measure, str(figure)])

    def markdown(self):
        tables = [
            (["Measure", "Handrail", "Against", "Ratio", "Goal"], self.ratios),
            (["Measure", "Figure"], self.figures),
        ]
        return "\n\n".join(_table(header, rows) for header, rows in tables if rows)


def _table(header, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
