"""Reads labelled pairs: JSON Lines, each with a source, a handoff and a label."""

import json
from enum import StrEnum
from pathlib import Path

import msgspec

from handrail.core.wording import closest, quoted
from handrail.errors import HandrailError

_REQUIRED = ("source", "handoff", "label")


class PairsError(HandrailError):
    """A file of pairs that cannot be read. The message names the line."""


class Label(StrEnum):
    FAITHFUL = "faithful"
    DRIFT = "drift"


class Pair(msgspec.Struct, frozen=True, kw_only=True):
    id: str | int
    set: str
    source: str
    handoff: str
    label: Label
    kind: str | None = None
    guardrail: str | None = None
    numeric: bool = False


def read_pairs(path: Path) -> list[Pair]:
    """Every pair or none, since a skipped line would bend the figures unseen."""
    pairs = []
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                try:
                    pairs.append(_pair(line, {"id": f"{path.name}:{number}", "set": path.stem}))
                except PairsError as error:
                    raise PairsError(f"{path} line {number}: {error}") from None
    except UnicodeDecodeError:
        raise PairsError(f"{path} is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise PairsError(f"{path}: {error.strerror}") from None
    if not pairs:
        raise PairsError(f"{path} holds no pairs")
    return pairs


def _pair(line: str, defaults: dict[str, str]) -> Pair:
    if line.lstrip().startswith("["):
        raise PairsError("write one JSON object a line, with no array around them")
    try:
        written = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else str(error)
        raise PairsError(f"not JSON ({cause}); write one JSON object a line") from None
    if not isinstance(written, dict):
        raise PairsError("write one JSON object a line")
    fields = defaults | {name: value for name, value in written.items() if value is not None}
    for name in _REQUIRED:
        if name not in fields:
            near = closest(name, written.keys() - {name})
            raise PairsError(
                f'a pair needs "{name}"' + (f" (found {quoted(near)})" if near else "")
            )
    label = str(fields["label"]).strip().lower()
    if label not in list(Label):
        raise PairsError(f'"label" must be "faithful" or "drift" (found {quoted(label)})')
    if isinstance(fields["source"], dict | list):
        fields["source"] = json.dumps(fields["source"], ensure_ascii=False)
    try:
        return msgspec.convert(fields | {"label": label}, Pair)
    except msgspec.ValidationError as error:
        raise PairsError(str(error).replace("`", "").replace("- at $.", "in ")) from None
