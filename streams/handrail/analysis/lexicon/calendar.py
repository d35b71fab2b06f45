"""The names of months, days and time zones."""

from handrail.analysis.lexicon import listed

_MONTHS = """january february march april may june july august september october november
    december"""
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"

FULL_MONTHS = {name: number for number, name in enumerate(_MONTHS.split(), 1)}
MONTHS = FULL_MONTHS | {name[:3]: number for name, number in FULL_MONTHS.items()} | {"sept": 9}
FULL_WEEKDAYS = {name: number for number, name in enumerate(_DAYS.split())}
WEEKDAYS = (
    FULL_WEEKDAYS
    | {name + "s": number for name, number in FULL_WEEKDAYS.items()}
    | {name[:3]: number for name, number in FULL_WEEKDAYS.items()}
    | {"tues": 1, "thur": 3, "thurs": 3}
)
DAY_GROUPS = {
    "weekday": range(5), "weekdays": range(5), "weekend": range(5, 7), "weekends": range(5, 7),
}  # fmt: skip
# Without a day or a year, a month that is also a name or a verb needs one of these before it.
AMBIGUOUS_MONTHS = listed("may march april june august")
BEFORE_MONTHS = listed("""
    in on by of since until till from to through during for last next this early late mid before
    after between and
""")
# With one of these, a sentence does not give the same hours for each day that it names.
NOT_EVERY_DAY = listed("""
    closed not except excluding vary varies varying varied different range ranges ranging between
    respectively most some typically generally usually extended shorter longer later earlier early
    late reduced depending
""")
NAMED_TIMES = {"noon": 720, "midday": 720, "midnight": 0}
ZONES = listed("utc gmt z est edt et cst cdt ct mst mdt pst pdt pt bst cet cest ist jst aest")
