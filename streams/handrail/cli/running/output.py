"""What a run prints: decisions on standard output, in the file's order, and the rest on stderr."""

import sys
from collections import Counter, deque

from rich.text import Text

from handrail.cli.running.event_file import EventLine
from handrail.cli.terminal import decision_text, err, out
from handrail.core.verdicts import Reason
from handrail.errors import HandrailError
from handrail.ledger.codecs import Format, encode_decision
from handrail.printable import printable


class RunOutput:
    def __init__(self, name: str, *, as_json: bool) -> None:
        self.unreported: deque[EventLine] = deque()
        self.counts: Counter[str] = Counter()
        self._name = printable(name)
        self._as_json = as_json
        self._unreadable = 0

    def print_in_order(self) -> None:
        while self.unreported and self.unreported[0].done:
            self._print(self.unreported.popleft())

    def print_past_holds(self) -> None:
        """Whoever writes the next line may be waiting for one of these decisions."""
        lines, self.unreported = self.unreported, deque()
        for line in lines:
            (self._print if line.done else self.unreported.append)(line)

    def say_what_is_awaited(self) -> None:
        holds = [line for line in self.unreported if line.decision and not line.done]
        for line in holds[:5]:
            assert line.decision
            self._note(line, f"held: {line.decision.message}", "yellow")
        if len(holds) > 5:
            err.print(f"... and {len(holds) - 5:,} more holds", style="yellow")

    def first_undecided(self) -> str:
        line = next(line for line in self.unreported if not line.decision and not line.done)
        return self.place_of(line)

    def place_of(self, line: EventLine) -> str:
        return f"{self._name} line {line.number}"

    def summarise(self) -> None:
        if self.counts and self._unreadable == self.counts.total():
            raise HandrailError(f"no line of {self._name} is an event")
        if not self.counts:
            err.print(f"{self._name} holds no events")
        elif not self._as_json:
            parts = ", ".join(f"{count:,} {what}" for what, count in self.counts.most_common())
            err.print(f"{self._name}: {parts}", style="dim")

    def _print(self, line: EventLine) -> None:
        decision = line.decision
        self.counts[decision.verdict if decision else "dead-lettered"] += 1
        if decision is None:
            self._unreadable += line.event is None
            self._note(line, f"dead letter: {line.dead_letter}", "red")
            return
        if decision.reason in (Reason.INVALID_EVENT, Reason.OVER_LIMIT):
            self._note(line, decision.message, "red")
        if self._as_json:
            sys.stdout.buffer.write(encode_decision(decision, Format.JSON) + b"\n")
            sys.stdout.buffer.flush()
        elif out.is_terminal:
            out.print(decision_text(decision))
        else:
            # Laying a line out costs more than deciding it.
            print(decision_text(decision).plain, flush=True)

    def _note(self, line: EventLine, message: str, style: str) -> None:
        err.print(Text.assemble((f"{self.place_of(line)}: ", style), printable(message)))
