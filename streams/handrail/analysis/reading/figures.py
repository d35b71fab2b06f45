"""A figure: an amount, a date, a time or an identifier, as one passage states it."""

from decimal import ROUND_HALF_EVEN, Context, Decimal
from enum import Enum, auto

from msgspec import Struct

DIGITS = 40
"""A longer number is compared as a string."""
ARITHMETIC = Context(
    prec=100, rounding=ROUND_HALF_EVEN, Emin=-99_999, Emax=99_999, capitals=1, clamp=0, traps=[]
)
"""The context for all of the detector's sums, whatever the host has set."""

Key = str


def key_of(value: Decimal) -> Key:
    """Equal for equal sizes. A string, since numbers can be chosen so that their hashes collide."""
    return str(value.copy_abs().normalize())


class Form(Enum):
    AMOUNT = auto()
    DATE = auto()
    TIME = auto()
    IDENTIFIER = auto()


class Role(Enum):
    STATED = auto()
    CASUAL = auto()
    """A small count in words. Writers count things for themselves: "two problems remain"."""
    ORDINAL = auto()
    YEAR = auto()
    NAME = auto()
    """The 4471 of "order 4471"."""
    IMPLIED = auto()
    """Evidence, but never a claim: the 2 of "both", the 7731 of "INV-7731"."""
    LABEL = auto()
    """The 2 of "step 2". It is never a claim, and never grounds an argument."""


class Sense(Struct, frozen=True, gc=False):
    """One way to read an amount. "5m" has three."""

    dimension: str
    """A currency, a kind of unit, or "" for a bare number."""
    value: Decimal
    """In the dimension's base unit."""
    size: Decimal
    """Of the unit that was written, in the base unit."""


class Figure(Struct, eq=False, gc=False):
    form: Form
    start: int
    end: int
    """Offsets in the passage."""
    keys: tuple[Key, ...] = ()
    """A claim is looked up under each of these."""
    implies: tuple[Key, ...] = ()
    """As evidence it also answers to these: a full date gives its month."""
    role: Role = Role.STATED
    shape: str = ""
    """Figures of one shape can stand in for each other: two e-mail addresses, two weekdays."""
    face: Decimal = Decimal(0)
    """The number as written, with its sign and magnitude. A time's minute, a date's day number."""
    senses: tuple[Sense, ...] = ()
    step: Decimal | None = None
    """The place of the last decimal, if one is written."""
    scaled: bool = False
    bound: str = ""
    """"about", "above", "below" or "exactly"; "low" or "high" for an end of a range."""
    period: str = ""
    """The "month" of "$9 a month"."""
    echo: bool = False
    """A tool's result only repeats it from the call."""
    subject: frozenset[str] | None = None
    """The stems of what it is about, once a rule has looked."""


def blanked(text: str, figures: list[Figure]) -> str:
    """The text without these figures, so that no later reader takes a part of one."""
    for figure in figures:
        text = text[: figure.start] + "\0" * (figure.end - figure.start) + text[figure.end :]
    return text
