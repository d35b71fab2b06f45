"""Reads a policy's TOML into its tables, finding every mistake of form at once."""

import re
import tomllib
from difflib import SequenceMatcher
from enum import Enum
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from handrail.core.limits import NAME_CHARACTERS
from handrail.core.wording import policy_key, quoted

_MOST_KEY_PARTS = 32
_STRING_OR_COMMENT = re.compile(
    r"""\"\"\"(?:\\.|[^\\])*?(?:"{3,5}|\\?\Z)|'''.*?(?:'{3,5}|\Z)
      | "(?:\\.|[^"\\\n])*"? | '[^'\n]*'? | \#[^\n]*""",
    re.VERBOSE | re.DOTALL,
)
_SAME_WORD = 0.75

T = TypeVar("T")
Place = tuple[str | int, ...]


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError, with a message for the policy's author."""
    # tomllib takes time and memory with the square of a dotted key's length.
    for bare in re.split(r"[\n=,]", _STRING_OR_COMMENT.sub("", text)):
        if bare.count(".") >= _MOST_KEY_PARTS:
            raise ValueError(f"a key may have at most {_MOST_KEY_PARTS} dotted parts")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not valid TOML: {error}{_line_at(error, text)}") from None


def read_tables(document: dict[str, Any], kind: type[T]) -> tuple[T, list[str]]:
    """What can be read of a parsed TOML document, and a line for each mistake."""
    mistakes: list[str] = []
    return _read(document, kind, (), mistakes), mistakes


def misspelt(name: str, known: list[str]) -> str | None:
    """The known name that this one is a slip for. `min_total` is no slip for `max_total`."""
    words = _words(name)
    for candidate in known:
        meant = _words(candidate)
        if "".join(words) == "".join(meant):
            return candidate
        if len(words) == len(meant) and all(map(_same_word, words, meant)):
            return candidate
    return None


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name[:64]).lower())


def _same_word(word: str, meant: str) -> bool:
    return word[0] == meant[0] and SequenceMatcher(None, word, meant).ratio() >= _SAME_WORD


def _line_at(error: Exception, text: str) -> str:
    """In ASCII, which shows the curly quotes and no-break spaces that pasted text brings."""
    place = re.search(r"at line (\d+)", str(error))
    line = place and text.split("\n")[int(place[1]) - 1][:200]
    return f": {line!a}" if line else ""


def _read(value: Any, kind: Any, place: Place, mistakes: list[str]) -> Any:
    if get_origin(kind) is tuple and _is_struct(item_kind := get_args(kind)[0]):
        if not isinstance(value, list):
            mistakes.append(f"{_key(place)}: expected a list of tables, each under [[...]]")
            return None
        items = [_read(item, item_kind, (*place, n), mistakes) for n, item in enumerate(value)]
        return tuple(item for item in items if item is not None)
    if not _is_struct(kind) and get_origin(kind) is not dict:
        return _read_value(value, kind, place, mistakes)
    if not isinstance(value, dict):
        mistakes.append(f"{_key(place)}: expected a table")
        return None
    fields = {f.name: f for f in msgspec.structs.fields(kind)} if _is_struct(kind) else {}
    found = {}
    for name, child in value.items():
        if fields and name not in fields:
            mistakes.append(_unknown(place, name, child, {n: f.type for n, f in fields.items()}))
        elif len(name) > NAME_CHARACTERS:
            mistakes.append(f"{_key((*place, name))}: longer than {NAME_CHARACTERS} characters")
        else:
            child_kind = fields[name].type if fields else get_args(kind)[1]
            if (read := _read(child, child_kind, (*place, name), mistakes)) is not None:
                found[name] = read
    missing = [name for name, field in fields.items() if field.required and name not in found]
    mistakes += [f"{_key((*place, name))}: missing" for name in missing if name not in value]
    if missing:
        return None
    return kind(**found) if fields else found


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _read_value(value: Any, kind: Any, place: Place, mistakes: list[str]) -> Any:
    if kind is Any:
        return value
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        choices = ", ".join(map(quoted, _choices(kind)))
        cause = str(error).replace("`", "").replace(" | null", "").replace("Expected", "expected")
        if choices:
            cause = f"expected one of {choices} (found {quoted(str(value))})"
        mistakes.append(f"{_key(place)}: {cause}")
        return None


def _choices(kind: Any) -> list[str]:
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    enums = [k for k in (kind, *get_args(kind)) if isinstance(k, type) and issubclass(k, Enum)]
    return [member.value for enum in enums for member in enum]


def _unknown(place: Place, name: str, value: Any, known: dict[str, Any]) -> str:
    """A hint must keep the author's meaning, so none is better than one that might not."""
    meant = misspelt(name, list(known))
    if meant and _fits(value, known[meant]):
        hint = f'did you mean "{meant}"?'
    elif len(place) == 2 and place[0] == "tools" and _is_tool_table(value, known):
        dotted = policy_key("tools", f"{place[1]}.{name}")
        hint = f"a tool name with a dot needs quotes: [{dotted}]"
    elif place and name in ("revision", "deployment"):
        hint = "it belongs at the top of the file, above every [table]"
    else:
        hint = f"the keys here are {', '.join(known)}"
    return f"{_key((*place, name))}: unknown key; {hint}"


def _fits(value: Any, kind: Any) -> bool:
    if _is_struct(kind) or get_origin(kind) is dict:
        return isinstance(value, dict)
    mistakes: list[str] = []
    _read(value, kind, (), mistakes)
    return not mistakes


def _is_tool_table(value: Any, known: dict[str, Any]) -> bool:
    return isinstance(value, dict) and all(
        name in known or _is_tool_table(child, known) for name, child in value.items()
    )


def _key(place: Place) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{policy_key(part)}" for part in place)
    return "".join(parts).removeprefix(".")
