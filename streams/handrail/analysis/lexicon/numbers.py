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
    "millions": 10**6, "billions": 10**9, "thousands": 10**3,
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
        just_shy_of just_above just_below""",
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
LEANINGS = {
    "above": ("just over ", "just above "),
    "below": ("just under ", "just below ", "just shy of ", "nearly ", "almost "),
}
LIMIT_WORDS = listed("""
    max maximum min minimum limit limited cap capped ceiling most least up within threshold
    exceed exceeds exceeding over under above below than not no
""")

# A number after one of these names a part of a text or a plan. It measures nothing.
PART_LABELS = listed("""
    step steps passage passages section paragraph point option part phase stage item note source
    reference figure table chapter question answer task finding method tip attempt example
    document doc result review reviewer
""")
# A number after one of these is a name, so it is never rounded or added up.
NAME_LABELS = listed("""
    id order ticket invoice account room flight port number no code pr issue case line build
    gate route suite card ending zip pin sku ref serial error status http extension ext
""")
# What follows one of these is as often common knowledge as a fact of the case: "HTTP 401".
TECHNICAL_LABELS = listed("http status error port line code")
TEXT_MEASURES = listed("word words sentence sentences bullet bullets paragraph paragraphs")

# A figure about one of these is the writer's own assessment, of its work or of its text.
SELF_ASSESSMENTS = listed("confidence score priority effort reading readability relevance")

CONCLUSIONS = listed("""
    works_out work_out working_out that's that_is which_is which_gives which_means that_means
    equivalent_to equates_to translates_to implies implying i_estimate we_estimate
""")
SUM_WORDS = listed("""
    total totals totalled totaled totalling totaling together combined altogether overall sum
    all both plus comes come add adds across including aggregate bringing brings subtotal cumulative
    whole entire
""")
DIFFERENCE_WORDS = listed("""
    difference gap more less fewer left leaves leaving remaining remain remains remained remainder
    rest balance net margin by change short shortfall over under ahead behind saving savings saves
    save saved extra additional other others up down cheaper faster slower longer shorter later
    earlier after outstanding due profit lead surplus deficit minus off than delta lasted lasting
    took duration spare unspent headroom back added adding before excluding above below higher lower
    bigger larger smaller heavier lighter older younger warmer colder cooler hotter closer farther
    taller dearer pricier
""")
RATIO_WORDS = listed("average averaged averaging mean each per apiece times x ratio split midpoint")
QUANTITY_KEYS = listed("qty quantity count units seats nights hours")
PRICE_KEYS = listed("price rate each cost")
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
DOMAIN_ENDINGS = listed("com org net io gov edu co ai dev app info uk de fr eu us ca au example")
