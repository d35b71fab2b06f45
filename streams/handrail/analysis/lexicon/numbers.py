"""Number words, and the words that qualify, label or combine figures."""

from handrail.analysis.lexicon import keyed, listed

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SMALL_ORDINALS = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh
    twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth"""
_TENS_ORDINALS = "twentieth thirtieth fortieth fiftieth sixtieth seventieth eightieth ninetieth"

CARDINALS = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}
ORDINALS = {word: value for value, word in enumerate(_SMALL_ORDINALS.split(), 1)} | {
    word: 10 * value for value, word in enumerate(_TENS_ORDINALS.split(), 2)
}
DENOMINATORS = {"half": 2, "halves": 2, "quarter": 4, "quarters": 4} | {
    word + ending: value
    for word, value in ORDINALS.items()
    if 3 <= value <= 10
    for ending in ("", "s")
}
SCALES = {
    "dozen": 12, "hundred": 100, "thousand": 10**3, "lakh": 10**5, "million": 10**6,
    "crore": 10**7, "billion": 10**9, "trillion": 10**12,
}  # fmt: skip
SHORT_SCALES = {
    "k": 10**3, "grand": 10**3, "mn": 10**6, "mln": 10**6, "mil": 10**6, "bn": 10**9,
    "bln": 10**9, "tn": 10**12, "trn": 10**12, "lakhs": 10**5, "crores": 10**7,
    "millions": 10**6, "billions": 10**9, "thousands": 10**3, "mio": 10**6, "mrd": 10**9,
    "millionen": 10**6, "millones": 10**6, "millon": 10**6, "milioni": 10**6, "milhoes": 10**6,
    "milliard": 10**9, "milliards": 10**9, "milliarden": 10**9, "miliardi": 10**9, "тыс": 10**3,
    "млн": 10**6, "млрд": 10**9, "万": 10**4, "萬": 10**4, "만": 10**4, "亿": 10**8, "億": 10**8,
    "억": 10**8,
}  # fmt: skip
# After a currency these can be nothing else. Alone, "5m" may be metres or minutes.
MONEY_SCALES = {"m": 10**6, "mm": 10**6, "b": 10**9, "t": 10**12}
# Words that give a count as evidence, but are too loose to be held to as a claim.
IMPLIED_COUNTS = {
    "both": 2, "pair": 2, "couple": 2, "twice": 2, "twin": 2, "twins": 2, "duo": 2, "double": 2,
    "doubled": 2, "trio": 3, "triple": 3, "tripled": 3, "thrice": 3, "single": 1, "once": 1,
}  # fmt: skip
MULTIPLES = {"halved": "0.5", "doubled": "2", "tripled": "3", "quadrupled": "4"}

BOUNDS_BEFORE = keyed({
    "about": """about around roughly approximately approx approx. circa some estimated ~ near
        close_to nearly almost just_over just_under an_estimated or_so approaching
        just_shy_of just_above just_below environ etwa rund unos aproximadamente cerca_de""",
    "above": """over above more_than greater_than at_least exceeds exceeding exceeded upwards_of
        in_excess_of no_less_than no_fewer_than not_less_than minimum_of > >= longer_than
        higher_than older_than topped beyond""",
    "below": """under below less_than fewer_than at_most up_to no_more_than not_more_than
        maximum_of as_many_as as_much_as within < <= lower_than shorter_than younger_than""",
    "exactly": "exactly precisely",
})  # fmt: skip
BOUNDS_AFTER = keyed({
    "above": "+ or_more or_higher or_above and_above or_older and_over and_up -plus",
    "below": "or_less or_fewer or_lower or_below and_under or_younger",
    "about": "or_so -odd -ish",
})  # fmt: skip
LIMIT_WORDS = listed("""
    max maximum min minimum limit limited cap capped ceiling most least up within threshold
    exceed exceeds exceeding over under above below than not no
""")

# A number after one of these names a part of a text or a plan. It measures nothing.
PART_LABELS = listed("""
    step steps passage passages section paragraph point option part phase stage item note source
    reference figure table chapter question answer task finding method tip attempt example
    document doc result review reviewer line lines row column page day week round http segment leg
""")
# A number after one of these is a name, so it is never rounded or added up.
NAME_LABELS = listed("""
    id order ticket invoice account room port number code pr issue case build suite card ending
    zip pin sku ref serial extension phone
""")
# These let "-5%" be written "fell 5%".
NEGATIVE_WORDS = listed("""
    down negative minus below loss losses lost deficit overdrawn owes owed debit refund refunded
    credit credited discount off less fewer lower under behind short shortfall withdrawal charge
    charged spent paid payment fee shed shedding missed freed
""")
PERIODS = keyed({
    "second": "second sec s", "minute": "minute min", "hour": "hour hr h hourly",
    "day": "day daily night nightly", "week": "week wk weekly", "month": "month mo monthly",
    "quarter": "quarter quarterly", "year": "year yr annum annual annually yearly",
})  # fmt: skip
# Arguments that shape a reply. A result that holds the same number elsewhere is no echo of them.
PAGING_WORDS = listed("limit page offset top k n num count max results size timeout depth days")
# A dotted number after one of these is a version, so 1.10 is not 1.1.
VERSION_LABELS = listed("""
    version versions ver release firmware python node java ruby php go ubuntu debian ios macos
    android postgres postgresql mysql redis kafka kubernetes django rails react tls sdk api
""")
# "An hour" gives a length of time.
ONE_OF_A_UNIT = listed("minute hour day week fortnight month year decade century")
QUANTITY_KEYS = listed("qty quantity count units nights hours shares")
# These say that a figure was worked out from others.
WORKING_WORDS = listed("""
    total totals totalled totaled totalling totaling together combined altogether overall sum
    subtotal plus minus comes come add adds across including bringing brings cumulative
    difference gap more less fewer left leaves leaving remaining remain remains remainder rest net
    margin change short shortfall saving savings saves save saved extra additional cheaper faster
    slower longer shorter after outstanding due profit surplus deficit before excluding
    higher lower back new owe refund refunded average mean times ratio split
    works equivalent equals implies
""")
# A figure about one of these is the writer's own account of its work or its text.
SELF_ASSESSMENTS = listed("""
    confidence priority effort readability relevance word words sentence sentences paragraphs
""")
