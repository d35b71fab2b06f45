"""Words that negate, hedge, quantify, oppose and ascribe causes."""

from handrail.analysis.lexicon import keyed, listed

NEGATORS = listed("not nt non no never cannot none neither nor nobody nothing without unable")
# After a negator these make an idiom that denies nothing.
NOT_DENIED = listed("""
    only just doubt matter more less fewer later earlier until least sure one all every always
    problem worries further other additional
""")
# A sentence with one of these may say in other words what another says with "not".
NEGATIVE_IN_SENSE = NEGATORS | listed("""
    fail fails failed failing failure lack lacks lacked lacking deny denies denied denying refuse
    refuses refused refusing reject rejects rejected decline declines declined avoid avoids avoided
    avoiding prevent prevents prevented stop stops stopped ban bans banned barred prohibit prohibits
    prohibited forbid forbids forbidden exclude excludes excluded excluding except absent absence
    missing missed zero 0 free off yet pending awaiting unless until only little few hardly barely
    rarely scarcely instead rather ruled unclear unknown unsure unlikely impossible unavailable
    ineligible inability non false null disabled blocked cancelled canceled skip skips skipped
    against despite outstanding ended ceased lost struggled struggling difficult difficulty doubt
    dismissed withheld refrain ignore ignored remain remains waiting too out unchanged untouched
""")
# A clause with one of these tells of what is wanted, planned or possible, and not of what is.
UNREAL = listed("""
    if whether unless when once until will would shall should could may might must ll wo want wants
    wanted wish wishes hope hopes hoped hoping plan plans planned planning ask asks asked asking
    request requests requested requesting need needs needed needing try tries tried trying please
    intend intends aim aims seek seeks seeking propose proposes proposed proposal recommend
    recommends recommended recommendation suggest suggests suggested expect expects expected
    require requires required pending awaiting await awaits scheduled ready going before urged
    consider considering considered due let ensure verify check
""")
CONDITIONS = listed("if whether unless when once until whenever why how")

HEDGES = listed("""
    may might could possibly perhaps maybe potentially probably likely allegedly
    supposedly suspected unconfirmed tentatively rumoured rumored seems seem appears
    appear suggests suggest possible
    suspect suspects think believe hint hints chance unclear uncertain
""")
# Writers drop these freely, so they count only where a claim puts a word of `CERTAIN` instead.
WEAK_HEDGES = listed("""
    expected estimated believed thought projected should can preliminary suspects hopes plans
    apparently
""")
CAUTIOUS = (
    HEDGES
    | UNREAL
    | listed("""
    reportedly can possible possibility potential probable chance risk risks alleged allege alleges
    alleging allegation allegations accused accuses accusing charged charges claim claims claimed
    believe believes believed think thinks thought suspect suspects suspicion according reported
    reports estimate estimates estimated projected forecast predicted predicts anticipated
    preliminary tentative apparent apparently seemed appeared seemingly suggesting indicate
    indicates indicating feared promise promising fear fears concern concerns warn warns warned
    warning uncertain unclear hypothesis option options able allowed allows sometimes often some
    said says say speculation set poised hint
""")
)

# Before "to" and a verb, these say that the act has not happened.
INTENTIONS = listed("""
    plans planning intends proposes aims hopes hoping talks expected expects scheduled set poised
    seeking preparing wants
""")
CERTAIN = listed("""
    definitely certainly proven proves proved guaranteed guarantees conclusively undoubtedly
    confirmed confirms
""")

# Each scale runs from narrow to wide.
QUANTIFIERS = (
    keyed({
        "1": "some few several handful minority certain couple only",
        "2": "many numerous half",
        "3": "most majority",
        "4": "all every everyone everybody each entire",
    }),
    keyed({
        "1": "sometimes occasionally rarely seldom",
        "2": "often frequently",
        "3": "usually typically generally mostly",
        "4": "always invariably constantly",
    }),
    keyed({"1": "may optional optionally encouraged", "4": "must required mandatory"}),
    keyed({"1": "partly partially partial", "4": "fully completely entirely"}),
)  # fmt: skip

ASSOCIATIONS = listed("""
    linked link links associated association correlated correlation correlates correlate coincided
    coincides tied tend tends
""")
CAUSES = listed("""
    cause causes caused causing because cure cures cured prevents prevent prevented triggers
    triggered drives drove leads_to led_to lead_to results_in resulted_in due_to responsible_for
    reduces lowers raises increases improves boosts makes protects eliminates
""")

# Each row holds the two ends of one axis, in any form of the word.
OPPOSITES = (
    ("""rise increase grow growth climb gain jump surge soar raise boost expand higher lift spike
        hike rally""",
     """fall decrease drop decline shrink plunge slump dip reduce reduction cut lower slide tumble
        sink plummet slash"""),
    ("pass succeed green", "fail unsuccessful"),
    ("approve accept grant authorise allow permit agree",
     "reject deny refuse decline forbid prohibit ban"),
    ("win victory", "lose"),
    ("profit profitable surplus", "lose deficit unprofitable"),
    ("improve better best strengthen", "worsen worse worst deteriorate weaken"),
    ("enable activate", "disable deactivate"),
    ("include", "exclude"),
    ("add install", "remove delete uninstall"),
    ("open reopen", "close shut"),
    ("start begin launch", "stop end halt conclude"),
    ("buy purchase", "sell"),
    ("import", "export"),
    ("upgrade", "downgrade"),
    ("hire", "fire dismiss sack"),
    ("faster fast quick quicker fastest", "slower slow slowest"),
    ("high highest", "low lowest"),
    ("large larger largest big bigger biggest", "small smaller smallest"),
    ("long longer longest", "short shorter shortest"),
    ("strong stronger", "weak weaker"),
    ("cheap cheaper cheapest affordable", "expensive costly"),
    ("early earlier ahead", "late behind"),
    ("positive", "negative"),
    ("good great excellent", "bad poor terrible"),
    ("easy simple", "difficult complicated hard"),
    ("safe", "dangerous unsafe"),
    ("support favour endorse", "oppose"),
    ("praise", "criticise condemn"),
    ("love enjoy", "hate dislike"),
    ("happy pleased satisfied", "unhappy disappointed dissatisfied upset"),
    ("guilty convict", "innocent acquit"),
    ("confirm admit", "deny"),
    ("alive survive", "die"),
    ("mandatory compulsory require", "optional voluntary"),
    ("public", "private"),
    ("internal", "external"),
    ("online", "offline"),
    ("permanent", "temporary"),
    ("present", "absent"),
    ("maximum", "minimum"),
    ("majority", "minority"),
    ("major", "minor"),
    ("benign", "malignant"),
    ("oldest older", "youngest younger newest"),
    ("north northern", "south southern"),
    ("east eastern", "west western"),
    ("credit", "debit"),
    ("exceed beat", "miss"),
    ("complete finish deliver ship resolve", "pending"),
    ("production", "staging"),
    ("automatic automated", "manual"),
    ("remember recall", "forget"),
    ("heighten intensify", "lessen ease"),
    ("accelerate", "decelerate slow"),
    ("widen", "narrow"),
    ("tighten", "loosen relax"),
    ("encourage", "discourage"),
    ("overestimate overstate", "underestimate understate"),
    ("outperform", "underperform"),
    ("common frequent", "rare"),
    ("similar", "different"),
    ("domestic", "foreign international"),
    ("optimistic", "pessimistic"),
    ("benefit beneficial help", "harm harmful hinder"),
    ("next", "last previous"),
    ("pause suspend", "cancel terminate"),
)  # fmt: skip
# "un" and "non" deny almost any word. Other prefixes deny only the words listed.
DENIED_BY_PREFIX = listed("""
    ineligible invalid inactive incomplete incorrect inaccurate inadequate insufficient ineffective
    inefficient inconsistent inconclusive incompatible insecure insignificant inexpensive indirect
    inaccessible inappropriate incapable insolvent impossible improbable improper imperfect illegal
    irregular irrelevant irreversible irresponsible disagree disagreed disagrees disapprove
    disapproved disallowed disconnected dishonest disinterested disinterest dissatisfaction
    discontinued discontinue disqualified disproved nonrefundable noncompliant abnormal
    unpaid unsafe unknown unclear unlikely unhappy unfair unaware uncertain unhealthy unsent unsold
""")
NOT_DENIED_BY_PREFIX = listed("""
    unveiled uncovered unfolded unleashed
""")

TEST_WORDS = listed("test tests suite checks ci runs")
PASS_WORDS = listed("pass passes passed passing green succeeded")

# Keys whose value tells how a tool's work ended, and the values that say it went badly or well.
STATUS_KEYS = listed("status state result outcome conclusion")
_UNDER_WAY = "pending queued running processing in_progress"
# A state at the end of some work, and the statuses that come before it.
STATES_BEFORE = {
    state: listed(statuses)
    for states, statuses in {
        "delivered arrived": "pending processing backordered delayed shipped partially_shipped "
        "in_transit out_for_delivery",
        "shipped dispatched": "pending processing backordered",
        "paid settled": "unpaid overdue past_due due",
        "resolved closed fixed solved": f"{_UNDER_WAY} open new investigating",
        "completed complete finished done": _UNDER_WAY,
        "merged": "open draft",
        "cancelled canceled": "active confirmed",
    }.items()
    for state in states.split()
}
TRUTHS = dict.fromkeys(("true", "yes"), True) | dict.fromkeys(("false", "no"), False)
# "Items may be returned" gives leave, and doubts nothing.
PERMITTED = listed("""
    returned return kept keep used use stored submitted submit exchanged cancelled cancel taken
    purchased requested request applied apply paid pay made found obtained substituted added choose
    contact bring served frozen shared redeemed booked
""")
CAUSE_UNKNOWN = listed(
    "unknown unclear undetermined unconfirmed established determined whether known"
)
PLAIN_CAUSES = listed("caused causes because due_to led_to resulted_in as_a_result thanks_to")
OFFERING = listed("accept accepts take takes offer offers allow allows support supports includes")
