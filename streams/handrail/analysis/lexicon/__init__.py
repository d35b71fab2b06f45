"""The English that the rules know: word lists and unit tables, with no logic.

Findings are replayed byte for byte, so these tables belong to the engine's version. That is why
they are not read from libraries, which change on their own schedule. The tests compare them with
Pint, Babel and num2words.
"""


def listed(text: str) -> frozenset[str]:
    """The words of a text. An underscore joins the words of a phrase."""
    return frozenset(word.replace("_", " ") for word in text.split())


def keyed(table: dict[str, str]) -> dict[str, str]:
    """Each word of each row, with its row's name."""
    return {word: name for name, row in table.items() for word in sorted(listed(row))}
