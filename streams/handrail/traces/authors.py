"""Who first wrote a text, so that a model's words never come back as evidence."""

import json
import re

from handrail.traces.pieces import parsed

# A prompt often quotes an earlier answer after a lead-in, between tags or within JSON.
_BREAK = re.compile(r'((?<=[.!?:。])\s+|\s*\n\s*|\\n|</?\w{1,40}>|["“”`])')
_FRAGMENT_WORDS = 3
_FIGURE = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")


def key_of(text: str) -> str:
    """Equal for texts that differ only in white space, or in how their JSON is written."""
    value = parsed(text)
    return " ".join(text.split()) if value is text else json.dumps(value, sort_keys=True)


def figures_in(text: str) -> set[str]:
    return set(map(_plain_figure, _FIGURE.findall(text)))


def without_figures(text: str, figures: set[str]) -> str:
    return _FIGURE.sub(lambda found: "" if _plain_figure(found[0]) in figures else found[0], text)


def _plain_figure(figure: str) -> str:
    whole, _, fraction = figure.replace(",", "").partition(".")
    return f"{whole}.{fraction.rstrip('0')}"


class Authors:
    def __init__(self) -> None:
        self._wholes: dict[str, str] = {}
        self._fragments: dict[str, str] = {}

    def note_whole(self, text: str, node_id: str) -> None:
        self._wholes[key_of(text)] = node_id

    def note(self, text: str, node_id: str) -> None:
        self.note_whole(text, node_id)
        for fragment in _BREAK.split(text)[::2]:
            words = fragment.split()
            if len(words) >= _FRAGMENT_WORDS:
                self._fragments[" ".join(words)] = node_id

    def of(self, text: str) -> str | None:
        """The latest node that said just this."""
        return self._wholes.get(key_of(text))

    def strip(self, text: str) -> tuple[str, list[str]]:
        """The text without the sentences that it quotes from models, and the nodes quoted."""
        if author := self.of(text):
            return "", [author]
        quoted: dict[str, None] = {}
        parts = _BREAK.split(text) if self._fragments else [text]
        for index in range(0, len(parts), 2):
            if author := self._fragments.get(" ".join(parts[index].split())):
                quoted[author], parts[index] = None, ""
        rest = "".join(parts).strip()
        return rest if any(map(str.isalnum, rest)) else "", list(quoted)
