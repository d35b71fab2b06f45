"""The functions that Handrail adds to CEL. One that raises gives an error, which blocks."""

import posixpath
import re
from decimal import MAX_PREC, Context, Decimal
from functools import reduce
from typing import Any
from unicodedata import normalize
from urllib.parse import urlsplit

_UNSAFE_IN_AUTHORITY = re.compile(r"[\\\s\x00-\x1f\x7f]")
_HOST = re.compile(r"[\w.:-]+")


def within(path: str, folder: str) -> bool:
    """Whether a path is the folder or lies in it, once `.`, `..` and doubled slashes are gone."""
    inside = _within(path.replace("\\", "/"), folder.replace("\\", "/"))
    if "\\" in path and "\\" not in folder and inside != _within(path, folder):
        raise ValueError("Windows and Unix would read this path differently")
    return inside


def _within(path: str, folder: str) -> bool:
    if not path or not folder:
        return False
    parts, prefix = _parts(path), _parts(folder)
    rest = parts[len(prefix) :]
    if parts[: len(prefix)] != prefix or rest[:1] == [".."]:
        return False
    # The folder "." holds every relative path but those that a shell or Windows takes elsewhere.
    return bool(prefix) or not re.match(r"[/~]|[A-Za-z]:", path)


def _parts(path: str) -> list[str]:
    resolved = [part for part in posixpath.normpath(path).split("/") if part not in ("", ".")]
    return ["/", *resolved] if path.startswith("/") else resolved


def host(url: str) -> str:
    """A URL's host, in lower case and with no final dot."""
    parts = urlsplit(url.strip(" "))
    # Browsers, curl and Python disagree on where the host lies in such a URL.
    if _UNSAFE_IN_AUTHORITY.search(parts.netloc) or not url.isprintable():
        raise ValueError("URL parsers would read this differently")
    name = normalize("NFKC", parts.hostname or "").replace("\u3002", ".").lower().removesuffix(".")
    if not _HOST.fullmatch(name):
        raise ValueError("the URL has no host")
    return name


def total(numbers: list[Any]) -> float:
    """The sum of numbers as they were written, so that 0.1 and 0.2 make 0.3."""
    if not all(type(number) in (int, float) for number in numbers):
        raise ValueError("only numbers can be added")
    exact = (Decimal(repr(number)) for number in numbers)
    return float(reduce(Context(prec=MAX_PREC).add, exact, Decimal(0)))
