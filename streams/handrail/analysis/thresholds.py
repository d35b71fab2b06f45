"""Every number on which a verdict turns. docs/detector.md gives the runs that they were set on."""

# Scores, from `matching.scoring.score`. One shared word in one, two in four and three in nine
# each score 1.
MIN_SCORE_TO_CITE = 0.4
"""A figure that is refused anyway is set against a rival that scores this much."""
MIN_SCORE_TO_CONTRADICT = 0.95
"""A rival that scores this much is about the same thing, and refuses a figure by itself."""
MIN_SCORE_FOR_A_SMALL_COUNT = 1.3
MIN_SCORE_TO_SWAP = 1.0
"""For a rival of a sum that the evidence does give, though of something unrelated."""
MIN_SHARED_WITH_A_SENTENCE = 3
"""Words, if that rival stands in a sentence and not in a field."""
CONTEXT_WEIGHT = 0.6
"""What a word counts for if it is near the evidence's figure, but not said of it."""
IDENTIFIER_WEIGHT = 2.0
SAME_UNIT_BONUS = 0.4
"""For two figures in one unit other than money, or that count the same noun."""

# Rounding, as a share of the figure.
MAX_ROUNDING_OF_A_WHOLE_NUMBER = 0.01
MAX_ROUNDING_OF_DECIMALS = 0.05
MAX_ROUNDING_AFTER_ABOUT = 0.2
MAX_FACTOR_TO_A_BOUND = 1.5
"""How far "more than 5,000" may lie from the number that it stands for."""
LARGEST_SMALL_COUNT = 10
"""Writers count things for themselves up to here."""

# Arithmetic. A search is believed only if it would seldom reach a wrong figure of as many digits.
MAX_CHANCE = 0.06
MAX_CHANCE_OF_A_ROUGH_FIGURE = 2
"""A percentage or an "about" has too few digits to tell a wrong one from a worked one."""
MAX_CHANCE_IF_SHOWN = 0.5
"""For operands that stand in the same sentence."""
MAX_CHANCE_IF_ANNOUNCED = 0.15
"""For a figure that is called a total, a difference and so on."""
CHANCE_FACTOR_AT_WORK = 1.5
"""Widens MAX_CHANCE and MAX_CHANCE_IF_ANNOUNCED for an agent with tools or a customer, which works
sums out far more often than a summary does."""
MAX_CHANCE_IF_VOUCHED = 0.8
"""For a figure that adds up with others in its message. One that was miscopied would not."""
MAX_CHANCE_IF_SLIPPED = 0.02
"""For a sum that has the digits of a known one, as $5,000 has those of $500."""
WEIGHT_OF_ROUND_RESULTS = 0.3

# How unlikely each part of a calculation is, in bits.
COST_OF_A_STEP = 2
COST_OF_THE_EVIDENCE = 2
"""For an operand that the message does not show."""
COST_OF_A_USUAL_FACTOR = 2
"""For twice, twelve months and the like, where nothing states the count."""
COST_OF_A_DIVISION = 2
"""Unless the figure is said to be per something."""
COST_OF_A_PART = 1
"""For adding up some of a list's items, and not all."""
MAX_COST = 16

# Identifiers and dates.
MIN_IDENTIFIER_CHARACTERS = 5
MAX_CHANGED_CHARACTERS = 2
MAX_DAYS_COUNTED_ON = 14
MAX_YEARS_APART = 30

# Retelling: how much of each other's content words two clauses must share.
MIN_SHARE_OF_CLAIM = 0.66
MIN_SHARE_OF_EVIDENCE = 0.5
MIN_SHARE_OF_A_LONG_CLAUSE = 0.5
"""For a clause that has three or more words in common with its counterpart."""
MIN_SHARE_TO_FOLLOW = 0.3
"""A sentence that has this much of one passage is reporting the evidence, not adding to it."""
