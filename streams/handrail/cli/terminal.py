"""How commands show decisions and progress. Users' text is never read as markup or escapes."""

from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.core.decisions import Decision

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

VERDICT_STYLES = {
    "allow": "bold green",
    "reuse": "bold cyan",
    "hold": "bold yellow",
    "block": "bold red",
    "freeze": "bold magenta",
}


def decision_text(decision: "Decision") -> Text:
    """One line for the decision, and one for each finding that its message does not give."""
    text = Text.assemble(
        (f"{decision.verdict:<6}", VERDICT_STYLES[decision.verdict]),
        (f"  {printable(decision.session_id)}/{printable(decision.event_id)}  ", "dim"),
        printable(decision.message),
        (f"  [{printable(decision.reason)}]", "dim"),
    )
    for finding in decision.findings:
        if finding.message not in decision.message:
            text.append(f"\n        {finding.severity}: {printable(finding.message)}")
    return text


def progress() -> Progress:
    """A bar on stderr, shown only on a terminal and gone when the work ends."""
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=err,
        transient=True,
        disable=not err.is_terminal,
        redirect_stdout=out.is_terminal,
    )
