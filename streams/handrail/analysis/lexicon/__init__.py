"""The words that the rules know, and unit tables, with no logic.

Words are in lower case and without accents, as the reader folds them. The tests compare the unit
tables with Pint and Babel.
"""


def listed(text: str) -> frozenset[str]:
    """The words of a text. An underscore joins the words of a phrase."""
    return frozenset(word.replace("_", " ") for word in text.split())


def keyed(table: dict[str, str]) -> dict[str, str]:
    """Each word of each row, with its row's name."""
    return {word: name for name, row in table.items() for word in sorted(listed(row))}
