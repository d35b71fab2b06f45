"""Function words, irregular forms and abbreviations."""

from handrail.analysis.lexicon import keyed, listed

FUNCTION_WORDS = listed("""
    a an the this that these those there here it its itself i me my we us our you your he him his
    she her hers they them their theirs who whom whose which what when where why how
    am is are was were be been being do does did doing has have had having get gets got getting
    will would shall should can could may might must cannot ca wo sha ll ve re s t d m
    of in on at to for from by with as into onto upon about around over under between among through
    during within across per via than toward towards against off out up down after before since
    and or but nor so yet if then else because while whereas although though however also too
    not no never none neither both either each every all any some such other another same own
    very just only even still already now again ever quite rather really currently
    mr mrs ms dr said says say saying told please approximately roughly nearly almost
    more most less least much many few several true false null yes
""")

# Other Latin-script languages are told from English by these. None is an English word.
FOREIGN_WORDS = listed("""
    el los las del es una por que para con se su al como pero fue y en de la le les des du est une
    et dans pour sur avec au aux ce qui pas sont der das und ist nicht ein eine mit von zu den dem
    auf fur sich wurde sind il di che della sono gli non uma nao os da em um foi het een van niet
    zijn voor och att det som ar og er ikke nie jest na yang dan untuk dengan ve bir bu ile
""")
ENGLISH_WORDS = listed("the of and to is are was were for with that this it has have be not on at")

IRREGULAR = keyed({
    "rise": "rose risen", "fall": "fell fallen", "grow": "grew grown", "shrink": "shrank shrunk",
    "win": "won", "lose": "lost loss losses", "buy": "bought", "sell": "sold", "pay": "paid",
    "send": "sent", "spend": "spent", "make": "made", "take": "took taken", "give": "gave given",
    "go": "went gone goes", "come": "came", "find": "found", "hold": "held", "keep": "kept",
    "lead": "led", "leave": "left", "meet": "met", "run": "ran", "see": "saw seen",
    "write": "wrote written", "build": "built", "begin": "began begun", "break": "broke broken",
    "choose": "chose chosen", "die": "died dead death deaths dying dies", "know": "knew known",
    "think": "thought", "bring": "brought", "catch": "caught", "fly": "flew flown",
    "steal": "stole stolen", "speak": "spoke spoken", "drive": "drove driven", "sink": "sank sunk",
    "forbid": "forbade forbidden", "withdraw": "withdrew withdrawn", "hide": "hid hidden",
    "show": "shown", "feel": "felt", "shoot": "shot", "eat": "ate eaten", "lend": "lent",
    "man": "men", "woman": "women", "child": "children", "person": "people", "mouse": "mice",
    "use": "used using uses", "fail": "failure failures", "approve": "approval approvals",
    "succeed": "success successful successfully", "cancel": "cancellation", "remove": "removal",
    "deliver": "delivery deliveries", "arrive": "arrival", "delete": "deletion", "add": "added",
    "quantity": "qty", "amount": "amt", "average": "avg", "maximum": "max", "minimum": "min",
    "production": "prod", "rate": "rating ratings", "owe": "owed owes owing", "news": "news",
})  # fmt: skip

# A full stop after one of these ends no sentence.
ABBREVIATIONS = listed("""
    mr mrs ms dr prof sr jr st mt ft gen gov sen rep lt col sgt capt rev hon inc ltd co corp bros
    vs approx est fig figs vol pp dept ave blvd rd jan feb mar apr jun jul aug sep sept oct nov dec
    rs ca cf al v
""")

CLAUSE_OPENERS = listed("""
    and but while whereas although though however because so which who whereby unless if when
    after before until despite versus vs compared plus except instead
""")

# A sentence with one of these tells what its writer advises, means to do, or chose in its own work.
PROPOSALS = listed("""
    i_will i'll we'll i_can i_could i_would i'd i_suggest we_suggest i_recommend we_recommend
    i_propose we_propose let_me let's let_us i_plan i'm_going i_am_going next_step next_steps
    shall_i should_i would_you do_you could_you can_you recommendation suggestion proposal
    suggest recommend suggested_patch suggested_fix todo
    for_example for_instance e.g. suppose consider my_recommendation my_suggestion
    suggested_title we_will i_added i_refactored i_wrote i_rewrote i_implemented i_chose
    i_used i_picked i_assumed assuming should_fix should_help should_resolve
    we_should rather_than try proposed follow-ups follow-up: fix: action_items you_can_expect ```
""")
# These mark a supposition, but also reported speech, so they excuse no retelling of the evidence.
SUPPOSITIONS = listed("if would could")

# The last word of a key whose value tells one record from another.
NAMING_KEYS = listed("""
    id name sku title label key code symbol ticker region city country product item plan service
    customer user host month quarter year period department team type category metric vendor
    warehouse store site env environment job test check account order invoice ticket number
""")

OUTDOING = listed("exceeded exceeds outperformed outperforms outsold overtook surpassed outpaced")
# What stands on the two sides of one of these can change places without changing the fact.
MUTUAL_WORDS = listed("""
    met meets meet married marries marry joined joins faces face faced plays play played versus
    dated borders resembles equals matches alongside plus and or with is was are were
""")
# These keys fit many fields, so a sentence that uses one may mean another.
VAGUE_KEYS = listed("price cost amount value count number time date rate size score")
# After one of these, a key only qualifies the subject: "the price with tax".
QUALIFYING = listed("""
    with without after before including excluding plus less minus for on per of in from to and
""")
CONTRASTING = listed("""
    than other others another unlike not more less fewer beat beats over against behind ahead
    respectively both together combined
""")
