"""Finds the figures of a passage.

Nearly every figure holds a digit, so the reader jumps from digit to digit and looks around each.
The few that hold none are looked for only in a passage that has one of their words.
"""

import re
from decimal import Context, localcontext

from msgspec.structs import replace

from handrail.analysis.facts.amounts import UNIT_SENSES, read_amount, readings_of
from handrail.analysis.facts.dates import YEARS, day_at, read_after_month, read_date, unix_time
from handrail.analysis.facts.figures import NAME_MARK, Amount, Clock, Day, Figure, Identifier
from handrail.analysis.facts.neighbours import join_neighbours, make_share
from handrail.analysis.facts.passages import Label, Passage
from handrail.analysis.facts.spelled import OPENERS, read_spelled
from handrail.analysis.facts.terms import Terms, digits_of
from handrail.analysis.lexicon import calendar, numbers
from handrail.analysis.lexicon.units import CURRENCY_SPELLINGS

MAX_AMOUNT_DIGITS = 15
"""A longer run of digits is an identifier, since a float would not hold it."""

_REMEMBERED_CHARACTERS = 24
_REMEMBERED_VALUES = 10_000
_LONGEST_PART_NUMBER = 5
_VALUES: dict[tuple[str, Label, bool], tuple[list[Figure], Terms]] = {}

_MIXED_FRACTION = re.compile(r"(\d{1,3}) +([1-7])/([2348])(?![\d/])").match
_DIALLING_CODE = re.compile(r"\+\d{1,3}[ -]\(?\d{2,3}\b").match
_DIGITS = re.compile(r"[0-9]+").search
_NUMERAL = re.compile(
    r"(\d{1,3}([,.' ])\d{3}(?:\2\d{3}){0,5}(?!\d|\2\d)(?:[.,]\d+)?|\d\d?(?:,\d\d){1,5},\d{3}(?!\d)"
    r"|\d*\.\d+|\d+(?:,\d+(?![\d,.]?\d))?)(?:(?:e\+?| ?[x*] ?10\^|(?<=\b10)\^)(-?\d\d?)(?!\w))?",
    re.ASCII,
).match
_TOKEN = re.compile(r"[a-z0-9]++(?:(?:_|-(?![a-z]+(?![a-z0-9_]))|\.(?=\d))[a-z0-9]++)*+").match
_TOKEN_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789_")
_CODED = re.compile(
    r"\d{1,3}\) ?\d{3}[- ]\d{4}|\d{3}-\d{4}(?![\d-])|\d+(?:-\d+){2,}"
    r"|\d+(?:\.\d+){2,}|0\d{2,}(?![.,]\d)"
).match
_ATTACHED = re.compile(r"[a-z][a-z0-9]*|_").match
_COMPOUND = re.compile(r"(?:[hmx]\d+[a-z]{0,3}){1,2}").fullmatch
_ADDRESS = re.compile(
    r"(?<![\w.+-])(?:[\w.+-]{1,64}@[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63})+"
    r"|(?:https?://|www\.)[^\s<>\"'`|)\]*]*[\w/])",
    re.ASCII,
).finditer
_NOT_ALPHANUMERIC = re.compile(r"^https?://(?:www\.)?|^www\.|^v(?=\d+\.)|[^a-z0-9.]")
_SCALE_WORDS = numbers.SCALES.keys() | numbers.SHORT_SCALES.keys()
_FIGURE_WORDS = frozenset(
    {*OPENERS, *calendar.FULL_MONTHS, "May", *calendar.WEEKDAYS, *calendar.NAMED_TIMES}
    | {*numbers.IMPLIED_COUNTS, *numbers.MULTIPLES, *numbers.ONE_OF_A_UNIT}
)


def extract(passage: Passage) -> None:
    """Fills in the passage's figures and identifiers."""
    start, end = passage.start, passage.end
    if end - start > _REMEMBERED_CHARACTERS or not passage.scope.is_record:
        _extract(passage)
        return
    # The short values of records repeat, so each is read once and then copied.
    key = (
        passage.block.text[max(0, start - 1) : end],
        passage.label,
        start == passage.value_start > 0,
    )
    if (known := _VALUES.get(key)) is None:
        _extract(passage)
        if len(_VALUES) >= _REMEMBERED_VALUES:
            _VALUES.clear()
        copies = [
            replace(f, passage=None, start=f.start - start, end=f.end - start)
            for f in passage.figures
        ]
        _VALUES[key] = copies, passage.identifiers
    elif known[0]:
        passage.figures = [
            replace(f, passage=passage, start=f.start + start, end=f.end + start) for f in known[0]
        ]
        passage.identifiers = known[1]


def _extract(passage: Passage) -> None:
    text, position, end = passage.block.lowered, passage.start, passage.end
    figures: list[Figure] = []
    if passage.block.has_addresses:
        for address in _ADDRESS(text, position, end):
            figures += _figures_between(passage, position, address.start())
            figures.append(_identifier(passage, *address.span()))
            position = address.end()
    figures += _figures_between(passage, position, end)
    if not _FIGURE_WORDS.isdisjoint(passage.words):
        figures += _figures_in_words(passage, figures)
        figures.sort(key=lambda figure: figure.start)
    if len(figures) > 1:
        join_neighbours(passage, figures)
    if figures:
        passage.figures = figures
        names = [f.key for f in figures if type(f) is Identifier or _is_year(f)]
        if names:
            passage.identifiers = frozenset([NAME_MARK + name for name in names])


def _is_year(figure: Figure) -> bool:
    return (
        type(figure) is Day and not figure.is_implied and figure.key.isdigit() and figure.key != "0"
    )


def _figures_between(passage: Passage, position: int, end: int) -> list[Figure]:
    text, figures = passage.block.lowered, []
    while digits := _DIGITS(text, position, end):
        found, position = _read_at(passage, *digits.span(), position)
        figures += found
    return figures


def _read_at(passage: Passage, start: int, end: int, floor: int) -> tuple[list[Figure], int]:
    """The figures at these digits, and where to read on. None starts before `floor`."""
    text = passage.block.lowered
    first = _token_start(passage, start, floor)
    prefix = text[first:start].rstrip("-")
    is_times = prefix == "x" and text[first - 1 : first].isdigit()
    if prefix and not (is_times or prefix in CURRENCY_SPELLINGS or prefix in calendar.MONTHS):
        return _coded(passage, first, end)
    before = passage.block.spaced[max(floor, start - 16) : start].split()[-2:]
    if before[-1:] in (["de"], ["of"]) or before == ["ending", "in"]:
        before.pop()
    word = before[-1] if before else ""
    if mixed := _MIXED_FRACTION(text, start, passage.end):
        value = round(int(mixed[1]) + int(mixed[2]) / int(mixed[3]), 3)
        return [read_amount(passage, start, mixed.end(), [str(value)])], mixed.end()
    if start and _DIALLING_CODE(text, start - 1, passage.end):
        return [], end + 1
    dates = read_after_month(passage, start, word) if word in calendar.MONTHS else []
    if not dates and end < passage.end and end - start in (1, 2, 4):
        dates = read_date(passage, start, end)
    if dates:
        return dates, max(end, dates[-1].end)
    start -= text[start - 1 : start] == "." and (start - 1 == floor or text[start - 2] in " (-$")
    numeral = _NUMERAL(text, start, passage.end)
    assert numeral is not None
    if (coded := _CODED(text, start, passage.end)) and coded.end() > numeral.end() - (
        text[start] == "0"
    ):
        return [_identifier(passage, start, coded.end())], coded.end()
    attached = _ATTACHED(text, numeral.end(), passage.end)
    if attached and attached[0] in ("st", "nd", "rd", "th"):
        rank = Amount(passage, start, attached.end(), "", numeral=text[start:end], senses=())
        rank.key, rank.senses = digits_of(rank.numeral), (("rank", rank.face),)
        return [rank] if end - start < MAX_AMOUNT_DIGITS else [], attached.end()
    if end - start > MAX_AMOUNT_DIGITS or (attached and not _is_suffix(passage, attached)):
        return _coded(passage, start, end)
    # A word counts as a label only if nothing but a space, a colon or a mark parts it from here.
    is_adjacent = text[max(floor, start - 4) : start].rstrip(" :#*`").endswith((word[-1:], " in"))
    figures = _numbered(passage, numeral, word if is_adjacent else "")
    return figures, max([numeral.end(), *[figure.end for figure in figures]])


def _token_start(passage: Passage, start: int, floor: int) -> int:
    """Where the word that holds these digits starts. "A-12" is one word, and "top-10" is two."""
    text, first = passage.block.lowered, start
    if first - 1 > floor and text[first - 1] == "-" and text[first - 2].isalpha():
        is_long = text[start : start + 4].isdigit()
        first -= is_long or passage.block.text[first - 2].isupper()
    while first > floor and text[first - 1] in _TOKEN_CHARACTERS:
        first -= 1
    while first < start and text[first] in "_-":
        first += 1
    return first


def _is_suffix(passage: Passage, attached: re.Match[str]) -> bool:
    if passage.block.text[attached.start() : attached.end()] in ("G", "D", "S"):
        return False
    word = attached[0]
    return word in UNIT_SENSES or word in _SCALE_WORDS or bool(_COMPOUND(word))


def _coded(passage: Passage, start: int, digits_end: int) -> tuple[list[Figure], int]:
    token = _TOKEN(passage.block.lowered, start, passage.end)
    end = max(token.end() if token else 0, digits_end)
    if token and token[0] in ("q1", "q2", "q3", "q4"):
        return [Day(passage, start, end, token[0], quarter=int(token[0][1]))], end
    figures: list[Figure] = [_identifier(passage, start, end)]
    return figures, end


def _identifier(passage: Passage, start: int, end: int) -> Identifier:
    key = passage.block.lowered[start:end]
    return Identifier(
        passage,
        start,
        end,
        key if key.isalnum() and key[0] != "v" else _NOT_ALPHANUMERIC.sub("", key),
    )


def _numbered(passage: Passage, numeral: re.Match[str], label: str) -> list[Figure]:
    """A number is an amount, unless what stands around it makes it a name or a year."""
    text, (start, end), written = passage.block.lowered, numeral.span(), numeral[1]
    readings = readings_of(written[: MAX_AMOUNT_DIGITS * 3])
    if numeral[3]:
        readings = [f"{1 if numeral[0].startswith('10^') else readings[0]}e{numeral[3]}"]
    amount = read_amount(passage, start, end, readings)
    if numeral[3]:
        amount.key = digits_of(written)
    if not written.isdigit():
        if label in numbers.VERSION_LABELS and amount.end == end and amount.start == start:
            return [_identifier(passage, start, end)]
        is_list = " " in written or ("," in written and "." in readings[0])
        return [amount, *_pieces(passage, start, end)] if is_list else [amount]
    if amount.start < start or (amount.end > end and amount.dimension):
        return [amount]
    figures = [amount, *unix_time(passage, start, end, written)]
    is_cited = text[start - 1 : start] == "[" and text[end : end + 1] == "]"
    is_list_number = end - start < 3 and text[end : end + 2] in (". ", ") ") and not label
    if label in numbers.PART_LABELS and len(written) > _LONGEST_PART_NUMBER:
        figures[0] = _identifier(passage, start, end)
    elif label in numbers.PART_LABELS or is_cited or is_list_number:
        amount.is_implied = True
    elif len(written) == 4 and int(written) in YEARS and _may_be_year(passage, amount, label):
        figures += day_at(passage, start, end, (int(written), 0, 0))
        amount.is_implied = True
    elif amount.end == end and _is_name(passage, start, label):
        figures[0] = _identifier(passage, start, end)
    return figures


def _is_name(passage: Passage, start: int, label: str) -> bool:
    is_whole_value = start == passage.value_start and passage.label.is_name
    is_marked = passage.block.lowered[start - 1 : start] == "#"
    return is_whole_value or is_marked or label in numbers.NAME_LABELS


def _may_be_year(passage: Passage, amount: Amount, label: str) -> bool:
    if (
        passage.label.is_money
        or amount.dimension
        or amount.scale != 1
        or label in numbers.NAME_LABELS
    ):
        return False
    following = passage.block.lowered[amount.end : min(passage.end, amount.end + 20)].split(" ")
    counts_things = (
        len(following) > 1 and not following[0] and following[1].rstrip(".,").endswith("s")
    )
    return not counts_things or label in calendar.BEFORE_DATES or not amount.numeral.endswith("00")


def _pieces(passage: Passage, start: int, end: int) -> list[Figure]:
    """ "24 362" and "19,20" may also be two numbers each."""
    pieces: list[Figure] = []
    for piece in re.finditer(r"[^ ,]+", passage.block.lowered[start:end]):
        pieces.append(
            _count(passage, start + piece.start(), start + piece.end(), readings_of(piece[0])[0])
        )
    return pieces


def _count(passage: Passage, start: int, end: int, numeral: str, dimension: str = "") -> Amount:
    senses = ((dimension, float(numeral)),)
    return Amount(passage, start, end, digits_of(numeral), True, numeral=numeral, senses=senses)


def _figures_in_words(passage: Passage, taken: list[Figure]) -> list[Figure]:
    figures: list[Figure] = []
    spaced, position = passage.block.spaced, passage.start
    done = position
    for index, word in enumerate(passage.words):
        start = spaced.find(word, position)
        position = start + len(word)
        if word not in _FIGURE_WORDS or start < done:
            continue
        if not any(figure.start <= start < figure.end for figure in taken):
            found = _read_word(passage, start, word, passage.words[index - 1] if index else "")
            figures += found
            done = max([done, *[figure.end for figure in found]])
    return figures


def _read_word(passage: Passage, start: int, word: str, before: str) -> list[Figure]:
    end = start + len(word)
    if word.lower() in calendar.FULL_MONTHS:
        is_capital = passage.block.text[start].isupper()
        is_sure = word not in calendar.AMBIGUOUS_MONTHS or (
            is_capital and before in calendar.BEFORE_DATES
        )
        return day_at(passage, start, end, (0, calendar.MONTHS[word], 0)) if is_sure else []
    if word in calendar.WEEKDAYS:
        return [Day(passage, start, end, word, weekday=calendar.WEEKDAYS[word])]
    if word in calendar.NAMED_TIMES:
        minutes = calendar.NAMED_TIMES[word]
        return [Clock(passage, start, end, f":{minutes}", minutes=(minutes,))]
    if word in numbers.MULTIPLES:
        multiple = _count(passage, start, end, numbers.MULTIPLES[word], "multiple")
        multiple.is_implied = False
        return [multiple]
    if word in numbers.IMPLIED_COUNTS:
        return [_count(passage, start, end, str(numbers.IMPLIED_COUNTS[word]))]
    if word in numbers.ONE_OF_A_UNIT:
        if before not in ("a", "an"):
            return []
        one = read_amount(passage, max(passage.start, start - len(before) - 1), start - 1, ["1"])
        one.is_implied = True
        return [one]
    return _spelled(passage, start, word)


def _spelled(passage: Passage, start: int, word: str) -> list[Figure]:
    text = passage.block.lowered
    with localcontext(Context()):
        spelled = read_spelled(text, start)
    if spelled is None or spelled.end > passage.end:
        return []
    numeral, end = f"{spelled.value.normalize(Context()):f}", spelled.end
    if spelled.ordinal:
        if text.startswith((" quarter", "-quarter"), end) and spelled.value <= 4:
            return [Day(passage, start, end + 8, f"q{numeral}", quarter=int(numeral))]
        rank = _count(passage, start, end, numeral, "rank")
        rank.is_implied = spelled.value == 1 or start == passage.start
        return [rank]
    article = re.match(r" an?(?= )", text[end : end + 4]) if spelled.fraction else None
    amount = read_amount(passage, start, end + (article.end() if article else 0), [numeral])
    if spelled.fraction and not amount.dimension:
        make_share(amount, amount.face)
    # "One" is a pronoun and "half" a figure of speech more often than either is a measure.
    is_loose = word in ("one", "half", "zero") and amount.end == start + len(word)
    amount.is_implied = is_loose
    return [amount]
