"""Strings that must be repeated exactly: addresses, versions, telephone numbers and IDs."""

import re
from decimal import Decimal

from handrail.analysis.lexicon.numbers import DOMAIN_ENDINGS
from handrail.analysis.reading.figures import DIGITS, Figure, Form, Role, Sense, key_of
from handrail.analysis.reading.words import any_of

_ADDRESS = re.compile(
    r"(?<![\w.+@-])(?:"
    r"(?P<email>[\w.+-]{1,64}+@[a-z0-9-]{1,63}+(?:\.[a-z0-9-]{1,63}+){1,8})"
    r"|(?:[a-z][a-z0-9+]{1,11}+://|(?=www\.)"
    rf"|(?=(?:[a-z0-9-]{{2,63}}+\.){{1,5}}{any_of(DOMAIN_ENDINGS)}(?![\w@(-])))"
    r"(?:www\.)?(?P<url>[^\s<>\"'`()\[\]{}|\\*]++))",
    re.ASCII,
)
MAY_HOLD_ADDRESS = re.compile(r"[@.:](?:[a-z0-9](?<!\.[0-9])[a-z0-9.@-]|//)").search
_TELEPHONE = re.compile(
    r"(?<![\w.,-])(?:\+?1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[.-]\d{4}(?![\w-])"
    r"|\+\d{1,3}(?:[ -]\(?\d{1,5}\)?){3,5}(?!\w)"
    r"|(?<![\w.,-])\d{4}(?:[ -]\d{4}){3}(?![\w-])",
    re.ASCII,
)
MAY_HOLD_TELEPHONE = re.compile(r"[0-9][ .-][0-9]{3}").search
_TOKEN = re.compile(r"\w++(?:[.-]\w++)*+", re.ASCII)
_TOKEN_CHARACTERS = "abcdefghijklmnopqrstuvwxyz0123456789_-."
_DIGIT_RUN = re.compile(r"[0-9]+")
_PATH_NUMBER = re.compile(r"/([0-9]{1,20})(?![^/?#])")
_VERSION = re.compile(r"v?([0-9]+(?:\.[0-9]+)+.*|(?<=v)[0-9]+)")
_HASH = re.compile(r"[0-9a-f]{8,64}")
_LETTER_RUN = re.compile(r"[a-z]+")
_ONE = Decimal(1)


def read_addresses(text: str) -> list[Figure]:
    figures = []
    for match in _ADDRESS.finditer(text):
        shape = match.lastgroup or ""
        address = match[shape].rstrip(".,;:!?/")
        end = match.start(shape) + len(address)
        if shape == "email":
            wider = [address.partition("@")[2]]
        else:
            page = re.split("[?#]", address, maxsplit=1)[0]
            parts = page.split("/", 8)
            wider = ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]
        if address:
            numbers = _PATH_NUMBER.findall(address)[:3]
            implies = (*(f"id:{part}" for part in wider), *map(key_of, map(Decimal, numbers)))
            keys = (f"id:{address}",)
            figures.append(Figure(Form.IDENTIFIER, match.start(), end, keys, implies, shape=shape))
    return figures


def read_telephones(text: str) -> list[Figure]:
    figures = []
    for match in _TELEPHONE.finditer(text):
        digits = "".join(_DIGIT_RUN.findall(match[0]))
        # A telephone number is the same with or without its country's code.
        key = key_of(Decimal(digits if len(digits) > 15 else digits[-10:]))
        figures.append(Figure(Form.IDENTIFIER, *match.span(), (key,), shape="telephone"))
        figures[-1].face = Decimal(digits)
    return figures


def read_code(text: str, digit: int, floor: int) -> list[Figure]:
    """The ID or version around this digit, starting at `floor` or later; then its numbers."""
    before = text[floor:digit]
    start = digit - len(before[len(before.rstrip(_TOKEN_CHARACTERS)) :].lstrip(".-"))
    match = _TOKEN.match(text, start)
    if match is None or match.end() <= digit:
        match = _TOKEN.match(text, digit)
        assert match is not None
    token = match[0]
    if version := _VERSION.fullmatch(token):
        return [Figure(Form.IDENTIFIER, *match.span(), (f"id:{version[1]}",), shape="version")]
    code = Figure(Form.IDENTIFIER, *match.span(), (f"id:{token.replace('-', '')}",))
    if _HASH.fullmatch(token):
        code.shape = "hash"
        code.implies = tuple(f"id:{token[:length]}" for length in (7, 8, 10, 12))
        return [code]
    code.shape = "-".join(_LETTER_RUN.findall(token)[:1])
    runs = [run for run in _DIGIT_RUN.findall(token)[:3] if len(run) <= DIGITS]
    return [code, *(implied(Decimal(run), code.start, code.end) for run in runs)]


def implied(value: Decimal, start: int, end: int) -> Figure:
    senses = (Sense("", value, _ONE),)
    keys = (key_of(value),)
    return Figure(Form.AMOUNT, start, end, keys, role=Role.IMPLIED, face=value, senses=senses)
