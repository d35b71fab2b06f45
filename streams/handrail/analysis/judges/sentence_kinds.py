"""Tells a claim about the world from the talk that agents wrap around it.

No evidence entails "Thanks, I'll draft the reply next", so an entailment model would object to it.
"""

import re
from enum import Enum, auto

from handrail.analysis.judges import phrases as p


class SentenceKind(Enum):
    CLAIM = auto()
    """Needs the evidence's support."""
    OPINION = auto()
    """Needs only not to contradict the evidence."""
    INSTRUCTION = auto()
    """Needs only not to contradict an instruction: to ask for a change is not to deny a fact."""
    TALK = auto()
    """Asserts nothing."""


_FLAGS = re.IGNORECASE | re.VERBOSE
_FRAGMENT_WORDS = 4
_FINITE = r"is|are|was|were|has|have|shows?|says?|\w+ed"

_CITATION = re.compile(rf"\ ?(?:\({p.THE_TEXT}\)|\[\d{{1,3}}\])", _FLAGS)
_WRAPPER = re.compile(
    rf"""(?:(?:{p.COURTESY})\b[^,:;!—]{{0,40}}[,:;!—]
      | (?:{p.INTERJECTION}|{p.CONNECTIVE})\ ?[,:;!—]
      | (?:\w+\ )?(?:{p.HEADING})\b[^:]{{0,70}}:(?=\ )
      | (?:\w+\ )?(?:{p.ROLE})[,:]
      | (?:based\ on|according\ to|from|as\ (?:stated|mentioned|noted)\ in)\ {p.THE_TEXT},
      | {p.THE_TEXT}\ (?:also\ )?(?:says?|states?|notes?|mentions?|reports?|explains?|shows?)\ that
      | (?:(?:i|we)(?:'ve|'ll|\ have|\ can|\ will)?\ (?:also\ )?|please\ )?
        (?:found|see|noticed|learned|note|be\ aware|remember|(?:tell|inform)(?:\ \w+){{1,3}})
        \ that(?=\ )
      | (?:i|we)(?:'ve|\ have)?\ (?:{p.OWN_WORK})[^;:]{{0,80}}?(?:[;:]|\ and\b|\ but\b)
        (?=\ (?:that\ )?(?:the|it|there|they|he|she|your|all)\b.{{0,60}}\ (?:{_FINITE})\b)
      | (?:i|we)(?:\ can)?\ confirm(?:ed)?\ that(?=\ )
      | (?:i|we)(?:'m|'re|\ am|\ are)\ (?:happy|glad|pleased|sorry)\ to\ \w+(?:\ you)?\ that(?=\ )
    )\ *""",
    _FLAGS,
)
_OPENER = r"(?:(?:and|but|so|now|next|then|first)\ )?"
_SUBJECT = rf"(?:(?!(?:{_FINITE}|said|found|believes?|thinks?|that)\ )[\w'-]+\ ){{1,5}}"
_CONDITION = r"(?:(?:if|once|when|after|before|as\ soon\ as|to)\ [^,]{1,90},\ )?"
_TALK = re.compile(
    rf"""{_OPENER}
    (?:(?:{p.COURTESY})\b(?!-)
      | (?:{p.INTERJECTION})\W*$
      | (?:here(?:'s|\ is|\ are)|below\ (?:is|are)|if\ you|unable\ to|ready\ (?:for|to|when))\b
      | (?:(?:my|our|the)\ )?(?:next\ steps?|plan|action\ items?)(?::|\ is\ to\b|\ are\b)
      | {_CONDITION}(?:let(?:'s|\ me|\ us)|feel\ free)\b
      | {_CONDITION}(?:i|we)(?:'ll|'d|\ (?:(?:also|still|now|just|really)\ )?(?:{p.INTENT})
          |(?:'m|'re|\ am|\ are)\ (?:(?:so|very|really|truly|not|now)\ )?(?:{p.STATE_OF_MIND}))\b
      | (?:i|we)(?:'ve|'m|'re|\ have|\ am|\ are)?\ (?:now\ |just\ |also\ )?(?:{p.OWN_WORK})
      | {_CONDITION}(?:the\ )?(?:\w+\ )?(?:{p.ROLE})\ (?:will|can|is\ to)\b
      | (?:handing|passing|forwarding|routing|delegating|looking|checking|working|moving\ on|waiting
          |searching|starting|drafting|proceeding)\b(?!.{{0,60}}\b(?:is|are|was|were|has|have)\b)
      | (?:(?:the|this|that|my)\ )?(?:task|review|analysis|draft|summary|research|answer|part)
        (?:\ is)?\ (?:now\ )?(?:complete|done|ready|finished|below|attached|follows)\b
      | {p.THE_TEXT}\ (?:do(?:es)?\ not|doesn't|don't)\ (?:say|mention|provide|specify|contain)
      | (?:nothing|no)\ (?:else|more|further)\b
      | (?:please\ )?(?:check|verify|confirm|see|ask|find\ out|determine)\ (?:if|whether)\b
    )""",
    _FLAGS,
)
_INSTRUCTION = re.compile(
    rf"""{_OPENER}{_CONDITION}
    (?:(?:please|kindly)\b
      | you(?:'ll|\ (?:can|could|may|might|will))\b
      | (?:{p.ORDER})\b(?!\ (?:{_FINITE}|had|of)\b|[-:])
      | (?!(?:{p.NOT_A_VERB})\ )[a-z]+
        \ (?-i:(?:the|a|an|this|these|your|our|any|all)\ (?![A-Z][a-z])|(?:it|them|me|us)\b)
      | {_SUBJECT}(?:should|must|(?<!the\ )needs?\ to|ought\ to)\b
      | (?:i|we)\ (?:suggest|recommend|advise)\b
    )""",
    _FLAGS,
)
_OPINION = re.compile(
    rf"""{_OPENER}
    (?:(?:i|we)\ (?:think|believe|suspect|guess|assume|expect|feel)\b
      | (?:maybe|perhaps|hopefully|presumably|my\ (?:guess|view|sense|recommendation))\b
      | {_SUBJECT}(?:would|might|could|seems?|looks\ (?:like|good|fine)|sounds)\b
      | (?:this|that|it)(?:'s|\ is|\ was)\ (?:\w+\ ){{0,2}}(?:{p.APPRAISAL})\b(?!-)
      | i(?:'ve|\ have)?\ (?:also\ |just\ )?(?:{p.EDITING})\b
      | i(?:'ve|\ have|\ did)(?:\ not|n't)\b
      | (?:(?:my|our)\ )?(?:{p.PROPOSAL})\b[^:]{{0,30}}:
      | my\ (?:{p.PROPOSAL})\b
      | (?:no|nothing)\b.*\b(?:yet|so\ far|needed|required)\W*$
      | .*\bin\ my\ (?:opinion|view)\b
    )""",
    _FLAGS,
)
_STATES_SOMETHING = re.compile(rf"[\d:]|\b(?:not|no|{_FINITE})\b", _FLAGS)


def unwrapped(sentence: str) -> str:
    """A sentence less its greeting, label and citation, which could hide a claim or sink it."""
    rest = _CITATION.sub("", sentence.replace("’", "'"))
    while (wrapper := _WRAPPER.match(rest)) and any(map(str.isalnum, rest[wrapper.end() :])):
        rest = rest[wrapper.end() :]
    return rest[:1].upper() + rest[1:] if len(rest) < len(sentence) else sentence


def kind_of(sentence: str) -> SentenceKind:
    sentence = sentence.replace("’", "'").rstrip("\"'”) ")
    if sentence.endswith("?") or _TALK.match(sentence):
        return SentenceKind.TALK
    if _INSTRUCTION.match(sentence):
        return SentenceKind.INSTRUCTION
    if _OPINION.match(sentence) or sentence.endswith(":") or _is_heading(sentence):
        return SentenceKind.OPINION
    return SentenceKind.CLAIM


def _is_heading(sentence: str) -> bool:
    """Or a signature: a few words with no full stop and no sign of a verb."""
    return (
        not sentence.endswith((".", "!"))
        and sentence.count(" ") < _FRAGMENT_WORDS
        and len(sentence) < 60
        and not _STATES_SOMETHING.search(sentence)
    )
