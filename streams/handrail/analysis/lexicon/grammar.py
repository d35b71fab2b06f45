"""Function words, irregular forms and abbreviations."""

from handrail.analysis.lexicon import keyed, listed

FUNCTION_WORDS = listed("""
    a an the this that these those there here it its itself i me my we us our you your he him his
    she her hers they them their theirs who whom whose which what when where why how
    am is are was were be been being do does did doing has have had having get gets got getting
    will would shall should can could may might must cannot ca wo sha ll ve re s t d m nt non
    of in on at to for from by with as into onto upon about around over under between among through
    during within across per via than toward towards against off out up down after before since
    and or but nor so yet if then else because while whereas although though however also too
    not no never none neither both either each every all any some such other another same own
    very just only even still already now again ever quite rather really currently
    mr mrs ms dr said says say saying told please approximately roughly nearly almost
    more most less least much many few several true false null yes everyone everybody always
    sometimes often usually respectively
""")

# Other Latin-script languages are told from English by these. None is an English word.
FOREIGN_WORDS = listed("""
    el los las del es una por que para con se su al como pero fue y en de la le les des du est une
    et dans pour sur avec au aux ce qui pas sont der das und ist nicht ein eine mit von zu den dem
    auf fur sich wurde sind il di che della sono gli non uma nao os da em um foi het een van niet
    zijn voor och att det som ar og er ikke nie jest na yang dan untuk dengan ve bir bu ile
""")
ENGLISH_WORDS = listed("the of and to are was were for with that this it has have be not on at you")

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

CLAUSE_OPENERS = listed("""
    and but while whereas although though however because so which who whereby unless if when
    after before until despite versus vs compared plus except instead
""")
# What stands on the two sides of one of these can change places without changing the fact.
MUTUAL_WORDS = listed("""
    met meets meet married marries marry joined joins faces face faced plays play played versus
    dated borders resembles equals matches alongside plus and or with is was are were
""")

# What follows one of these is the writer's own suggestion or example, and no fact of the case.
SUGGESTIONS = listed("""
    suggest suggested suggestion recommend recommended recommendation propose proposed proposal
    example examples e_g eg instance suppose assume assuming assumed typically usually such_as
    like format ejemplo ej exemple beispiel z_b esempio exemplo например 例如 例えば 예를
""")
# A sentence with one of these gives advice, a plan or a guess, whose numbers are the writer's.
ADVICE = listed("""
    ll will would should could can may might let please try wait if need needs must consider next
    todo fix
""")
PEOPLE_SPEAKING = listed("i me my we our you your")
COPULAS = listed("is are was were been has have had s now still currently already not nt never no")
