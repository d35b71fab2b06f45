"""Reads labelled data: JSON Lines, in which each line is a pair or a run."""

import json
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from handrail.analysis.evaluation.pairs import Pair, PairLabel
from handrail.analysis.evaluation.runs import RecordedRun
from handrail.core.wording import closest, quoted
from handrail.errors import HandrailError

_PAIR_FIELDS = ("source", "handoff", "label")
_HELD_OUT_ONE_IN = 3


class DatasetError(HandrailError):
    """Labelled data that cannot be used. The message names the line or the example."""


def read_dataset(path: Path) -> list[Pair | RecordedRun]:
    """Every line or none, since a skipped line would bend the figures unseen."""
    examples = []
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                defaults = {"id": f"{path.name}:{number}", "set": path.stem}
                try:
                    examples.append(_example(defaults | _fields(line)))
                except DatasetError as error:
                    raise DatasetError(f"{path} line {number}: {error}") from None
    except UnicodeDecodeError:
        raise DatasetError(f"{path} is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise DatasetError(f"{path}: {error.strerror}") from None
    if not examples:
        raise DatasetError(f"{path} holds no pairs or runs")
    return examples


def read_pairs(path: Path) -> list[Pair]:
    return [example for example in read_dataset(path) if isinstance(example, Pair)]


def read_runs(path: Path) -> list[RecordedRun]:
    return [example for example in read_dataset(path) if isinstance(example, RecordedRun)]


def is_held_out(example: Pair | RecordedRun) -> bool:
    """A third of the tasks, by a hash, so that every attempt at one task falls on one side."""
    digest = sha256(example.task_name.encode(errors="replace")).digest()
    return digest[0] % _HELD_OUT_ONE_IN == 0


def _fields(line: str) -> dict[str, Any]:
    if line.lstrip().startswith("["):
        raise DatasetError("write one JSON object a line, with no array around them")
    try:
        written = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else str(error)
        raise DatasetError(f"not JSON ({cause}); write one JSON object a line") from None
    if not isinstance(written, dict):
        raise DatasetError("write one JSON object a line")
    return {name: value for name, value in written.items() if value is not None}


def _example(fields: dict[str, Any]) -> Pair | RecordedRun:
    try:
        return _run(fields) if "messages" in fields else _pair(fields)
    except msgspec.ValidationError as error:
        raise DatasetError(str(error).replace("`", "").replace("- at $.", "in ")) from None


def _pair(fields: dict[str, Any]) -> Pair:
    if "events" in fields:
        events = msgspec.convert(fields["events"], list[dict[str, Any]])
        if not events or events[-1].get("type") != "handoff":
            raise DatasetError('the last of "events" must be the handoff that is labelled')
        fields |= {"source": events[0].get("text", ""), "handoff": events[-1].get("text")}
    for name in _PAIR_FIELDS:
        if name not in fields:
            near = closest(name, fields.keys() - {name})
            hint = f" (found {quoted(near)})" if near else ', and a run needs "messages"'
            raise DatasetError(f'a pair needs "{name}"{hint}')
    label = str(fields["label"]).strip().lower()
    if label not in list(PairLabel):
        raise DatasetError(f'"label" must be "faithful" or "drift" (found {quoted(label)})')
    if isinstance(fields["source"], dict | list):
        fields["source"] = json.dumps(fields["source"], ensure_ascii=False)
    return msgspec.convert(fields | {"label": label}, Pair)


def _run(fields: dict[str, Any]) -> RecordedRun:
    run = msgspec.convert(fields, RecordedRun)
    messages = dict(enumerate(run.messages))
    for planted in run.planted:
        name = f"the planted error {quoted(planted.kind)}"
        target = messages.get(planted.at)
        if target is None or target.role != "assistant" or not target.text.strip():
            raise DatasetError(f'"at" of {name} must be the index of an assistant\'s text')
        if not all(0 <= index < planted.at for index in planted.remove):
            raise DatasetError(f'{name} may remove only messages before "at"')
        if planted.edit:
            index, old, _ = planted.edit
            if not 0 <= index <= planted.at or old not in messages[index].text:
                raise DatasetError(f'{name} must edit text that a message up to "at" holds')
    return run
