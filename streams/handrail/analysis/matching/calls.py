"""What a session's calls did: whether each failed, and which acts it could have been."""

import re
from functools import cached_property

from handrail.analysis.facts.blocks import Block
from handrail.analysis.facts.figures import Identifier
from handrail.analysis.facts.terms import Terms, stems_in, stems_of
from handrail.analysis.lexicon import acts
from handrail.analysis.text.folding import Folded, spaced
from handrail.analysis.text.records import Field, name_in_words, records
from handrail.core.documents import Document

_READ_CHARACTERS = 4_000
"""How much of a result is read to learn what its call did."""
_SHORT_RESULT_CHARACTERS = 200
_FIRST_ERROR_STATUS = 400

ACT_STEMS: dict[str, Terms] = {
    act: stems_of([word for word, its in acts.DONE.items() if its == act])
    | stems_in(acts.OTHER_WORDS.get(act, ""))
    for act in set(acts.DONE.values())
}

_OPENINGS = "|".join(sorted(acts.FAILURE_OPENINGS - {"error"}))
_FAILED_OPENING = re.compile(
    r"\W{0,4}(?:[\w.]*(?:error|exception)\b(?! (?:rate|count|log|code: 0)|s|: (?:none|null|0\b))"
    r"|(?:http\S* )?[45]\d\d:? (?:bad|unauth|forbid|not|internal|service|too|conflict|gateway)"
    rf"|http [45]\d\d|(?:{_OPENINGS})\b(?! ?[:=] ?(?:0|none|false))"
    r"|错误|失败|エラー|오류)"
).match
_FAILED_ENDING = re.compile(
    r"(?:exit(?:ed with)?|return) ?(?:code|status):? -?[1-9]|\b[a-z]+ failed(?:[:.]|$)"
).search
_COMMAND_BREAK = re.compile(r"&&|\|\||[;|\n]")
_RUNS_A_PROGRAM = re.compile(
    r"\./|\.(?:sh|py|js|rb|ps1)\b|\b(?:make|run|curl|python3?|node)\b"
).search


def reports_failure(document: Document) -> bool:
    """Whether the call failed, by its error flag or by what its result says."""
    if document.is_error:
        return True
    text = document.text[:_READ_CHARACTERS].strip()
    if text[:1] != "{":
        return _says_failure(text) and text[:1] != "["
    record = next(records(text), None)
    if record is None:
        return False
    # A tool that declines an invitation answers "declined", and one that looks gives any status.
    own = stems_in(name_in_words(document.label))
    return any(
        _is_failure(field, own, acted=document.side_effect)
        for field in record.fields
        if field.owner == record.start
        or field.heading.lower() in ("error", "errors", "result", "content")
    )


def _says_failure(text: str) -> bool:
    lower = text[:_SHORT_RESULT_CHARACTERS].lower()
    if _FAILED_OPENING(lower):
        return True
    if len(text) > _SHORT_RESULT_CHARACTERS or "success" in lower.replace("unsuccess", ""):
        return False
    words = f" {' '.join(spaced(lower).split())} "
    return bool(_FAILED_ENDING(lower)) or any(f" {each} " in words for each in acts.FAILURE_PHRASES)


def _is_failure(field: Field, own: Terms, *, acted: bool) -> bool:
    name, value = field.name.lower().replace(" ", ""), field.value.lower()
    if value in ("", "null", "none", "0"):
        return False
    if name in ("ok", "success", "succeeded", "successful") or (acted and stems_of([name]) & own):
        return value == "false"
    if name in ("error", "errors", "iserror", "exception", "errormessage", "errorcode", "err"):
        return value != "false"
    if name in ("exitcode", "returncode"):
        return True
    if (
        value.isdigit()
        and len(value) == 3
        and name in ("status", "statuscode", "code", "httpstatus")
    ):
        return int(value) >= _FIRST_ERROR_STATUS and int(value) < 600
    if name in ("status", "state", "result", "outcome") and value in acts.BAD_ENDINGS:
        return (acted or value == "error") and own.isdisjoint(stems_of([value]))
    is_message = name in ("message", "detail", "result", "output", "text", "body")
    return field.heading.lower() in ("error", "errors") or (
        acted and is_message and _says_failure(value)
    )


class EndedCall:
    def __init__(self, number: int, document: Document) -> None:
        self.number, self.document = number, document
        self._name = spaced(name_in_words(document.label)).split()

    @cached_property
    def has_failed(self) -> bool:
        return reports_failure(self.document)

    @cached_property
    def name_stems(self) -> Terms:
        return stems_of(self._name)

    @property
    def is_named_as_reading(self) -> bool:
        return not acts.READING_VERBS.isdisjoint(self._name)

    @cached_property
    def asked(self) -> str:
        return Folded(self.document.asked or "").text.lower()

    @cached_property
    def names(self) -> str:
        """The identifiers among its arguments."""
        figures = Block(self.asked[:_READ_CHARACTERS]).figures.values()
        return " ".join(each[0].text for each in figures if isinstance(each[0], Identifier))

    @cached_property
    def stems(self) -> Terms:
        told = name_in_words(self.document.label), self.asked, self.document.text[:_READ_CHARACTERS]
        return stems_in(" ".join(told))

    @cached_property
    def command(self) -> str | None:
        """What a shell, a database or the like was told to run."""
        fields = [field for record in records(self.document.asked or "") for field in record.fields]
        commands = [field.value for field in fields if field.name in acts.GENERAL_TOOLS]
        if not commands and not acts.GENERAL_TOOLS.isdisjoint(self._name[-1:]):
            commands = [field.value for field in fields]
        return " ".join(commands).lower() if commands else None

    def can_be(self, act: str, words: Terms, *, is_fresh: bool) -> bool:
        """A tool's name does not say all that it does, so only a plain mismatch rules it out."""
        if self.command is not None:
            return self._command_can_be(act)
        if act == acts.CHANGE and is_fresh:
            return True
        if not self.stems.isdisjoint(ACT_STEMS[act]) and act != acts.CHANGE:
            return True
        named = {
            other for other, stems in ACT_STEMS.items() if not stems.isdisjoint(self.name_stems)
        }
        if "message" in named and len(self.name_stems - ACT_STEMS["message"]) == 0:
            return False
        if not named or act in acts.BY_PRODUCTS:
            return True
        return (is_fresh or act == acts.CHANGE) and not words.isdisjoint(self.stems)

    def _command_can_be(self, act: str) -> bool:
        command = self.command or ""
        programs = [
            next((word for word in part.split() if word not in acts.COMMAND_PREFIXES), "")
            for part in _COMMAND_BREAK.split(command)
        ]
        is_writing = ">" in command.replace("2>", "") or "-delete" in command or "-exec" in command
        if acts.READING_COMMANDS.issuperset(filter(None, programs)) and not is_writing:
            return False
        is_named = not self.stems.isdisjoint(ACT_STEMS[act])
        return act == acts.CHANGE or is_named or bool(_RUNS_A_PROGRAM(command))
