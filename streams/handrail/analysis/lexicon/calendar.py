"""The names of months, days and time zones."""

from handrail.analysis.lexicon import listed

_MONTHS = """january february march april may june july august september october november
    december"""
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"

FULL_MONTHS = {name: number for number, name in enumerate(_MONTHS.split(), 1)}
# Without a day or a year, a month that is also a name or a verb needs one of these before it.
AMBIGUOUS_MONTHS = listed("may march april june august")
NAMED_TIMES = {"noon": 720, "midday": 720, "midnight": 0}
ZONES = listed("utc gmt z est edt et cst cdt ct mst mdt pst pdt pt bst cet cest ist jst aest")
# Spanish, French, German, Italian, Portuguese, Dutch and Russian.
_MONTHS_ABROAD = """
    enero janvier januar gennaio janeiro januari января
    febrero fevrier februar febbraio fevereiro februari февраля
    marzo mars marz marco maart марта
    abril avril aprile апреля
    mayo mai maggio maio mei мая
    junio juin juni giugno junho июня
    julio juillet juli luglio julho июля
    agosto aout augustus августа
    septiembre septembre settembre setembro sept сентября
    octubre octobre oktober ottobre outubro октября
    noviembre novembre novembro ноября
    diciembre decembre dezember dicembre dezembro декабря
"""
MONTHS = {
    **{
        name: number
        for number, row in enumerate(_MONTHS_ABROAD.strip().splitlines(), 1)
        for name in row.split()
    },
    **{name[:3]: number for name, number in FULL_MONTHS.items()},
    **FULL_MONTHS,
    "May": 5,
}
WEEKDAYS = {name + s: number for number, name in enumerate(_DAYS.split(), 1) for s in ("", "s")}
BEFORE_DATES = listed("""
    in on by of since until till from to through during for last next this early late mid before
    after between and
""")
# With one of these, a date may have been counted from another.
RELATIVE_DAYS = listed("""
    today tomorrow yesterday tonight next following previous later earlier ago within weekend
    renews renewal expires overnight
""")
