"""CEL expressions as lists of tokens.

The CEL library parses and runs expressions, but shows no syntax tree. Tokens are enough to put a
named condition in place, and to see which arguments and which part of the history a rule reads.
"""

import re
from collections.abc import Iterator, Sequence

Tokens = Sequence[str]
Path = tuple[str, ...]

MACROS = frozenset({"all", "exists", "exists_one", "filter", "map"})
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

_TOKEN = re.compile(
    r"""//[^\n]*
      | [bB]?[rR](?:\"\"\".*?\"\"\"|'''.*?'''|"[^"\n]*"|'[^'\n]*')
      | [bB]?(?:\"\"\"(?:\\.|[^\\])*?\"\"\"|'''(?:\\.|[^\\])*?'''
               |"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')
      | `[^`\n]*`
      | 0[xX][0-9a-fA-F]+[uU]? | (?:[0-9]*\.)?[0-9]+(?:[eE][+-]?[0-9]+)?[uU]?
      | [A-Za-z_][A-Za-z0-9_]*
      | && | \|\| | [=!<>]= | \S""",
    re.VERBOSE | re.DOTALL,
)
_PLAIN_STRING = re.compile(r""""[^"\\]*"|'[^'\\]*'""")
_PLAIN_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


def tokens_of(expression: str) -> list[str]:
    return [token for token in _TOKEN.findall(expression) if not token.startswith("//")]


def uses_of(name: str, tokens: Tokens) -> Iterator[int]:
    """Where a name stands by itself, and not as a field of something else."""
    return (at for at in range(len(tokens)) if tokens[at] == name and stands_alone(tokens, at))


def stands_alone(tokens: Tokens, at: int) -> bool:
    return at == 0 or tokens[at - 1] != "."


def token_at(tokens: Tokens, at: int) -> str:
    return tokens[at] if 0 <= at < len(tokens) else ""


def closing(tokens: Tokens, opening: int) -> int:
    """Where the bracket at `opening` is closed."""
    depth = 0
    for at in range(opening, len(tokens)):
        depth += _DEPTH.get(tokens[at], 0)
        if depth == 0:
            return at
    return len(tokens)


def split(tokens: Tokens, separator: str) -> list[Tokens]:
    """The parts between the separators that lie outside all brackets."""
    parts: list[Tokens] = []
    start = depth = 0
    for at, token in enumerate(tokens):
        depth += _DEPTH.get(token, 0)
        if depth == 0 and token == separator:
            parts.append(tokens[start:at])
            start = at + 1
    return [*parts, tokens[start:]]


def path_at(tokens: Tokens, at: int) -> tuple[Path, int]:
    """The fields selected from this position on, by `.name` or `["name"]`, and where they end."""
    names: list[str] = []
    while True:
        mark, name, after = (token_at(tokens, at + step) for step in range(3))
        if mark == "." and NAME.fullmatch(name) and after != "(":
            names.append(name)
            at += 2
        elif mark == "[" and after == "]" and isinstance(key := literal(name), str):
            names.append(key)
            at += 3
        else:
            return tuple(names), at


def literal(token: str) -> str | float | bool | None:
    """The value of a plainly written string, number or truth value. None for any other token."""
    if _PLAIN_STRING.fullmatch(token):
        return token[1:-1]
    if _PLAIN_NUMBER.fullmatch(token):
        return float(token)
    return {"true": True, "false": False}.get(token)


def is_string(token: str) -> bool:
    return len(token) > 1 and token[-1] in "\"'"


def macro_at(tokens: Tokens, at: int) -> bool:
    """Whether something like `.exists(name,` begins here."""
    return (
        token_at(tokens, at) == "."
        and token_at(tokens, at + 1) in MACROS
        and token_at(tokens, at + 2) == "("
        and token_at(tokens, at + 4) == ","
    )


def argument_paths(tokens: Tokens) -> Iterator[tuple[Path, int, int]]:
    """Each `input.a.b` that an expression names, with where it begins and ends."""
    for at in uses_of("input", tokens):
        path, end = path_at(tokens, at + 1)
        if path:
            yield path, at, end
