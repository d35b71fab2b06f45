"""Tells a claim about the world from the talk that agents wrap around it.

No evidence entails "Thanks, I'll draft the reply next", so an entailment model would object to it.
"""

import re

_COURTESY = r"""thanks?|thank\ you|many\ thanks|cheers|hi|hello|hey|dear|greetings|welcome|sure
    |good\ (?:morning|afternoon|evening|luck|catch|question|point|news)|certainly|of\ course
    |ok(?:ay)?|alright|all\ right|understood|got\ it|noted|acknowledged|absolutely|no\ problem
    |great\ (?:question|work|job|news|point)|nice\ work|well\ done|sorry|apologies|will\ do|on\ it
    |(?:that|this|it|everything|all)?\ ?(?:sounds|looks)\ (?:good|great|fine|right)|makes\ sense
    |(?:best|kind|warm)\ (?:regards|wishes)|regards|sincerely|(?:happy|glad)\ to|hope
    |have\ a\ (?:good|great|nice)|looking\ forward|you(?:'re|\ are)\ welcome|over\ to"""
_INTERJECTION = r"great|perfect|excellent|good|right|yes|no|done|agreed|best|all\ set|ready"
_TEXT = r"""article|passages?|text|documents?|sources?|summary|data|information|context|news
    |overview|story|evidence|results?|notes?|answer|details|findings"""
_THE_TEXT = rf"""(?:(?:the|this|these|my|our|your)\ )?(?:(?:given|provided|above|structured
    |available|news|search|tool)\ ){{0,2}}(?:{_TEXT})(?:\ \d+(?:,?\ (?:and\ )?\d+){{0,4}})?
    (?:\ (?:given|provided|above))?"""
_HEADING = r"""summary|notes?|update|status|task|todo|answer|results?|findings?|reply|message|draft
    |handoff|tl;?dr|fyi|overview|conclusion|recap|here(?:'s|\ is|\ are)|below|step\ \d+"""
_ORDER = r"""add|analy[sz]e|answer|apply|ask|assess|avoid|be|begin|calculate|call|check|choose
    |compare|compile|confirm|consider|contact|continue|create|describe|do\ not|don't|double-check
    |draft|edit|ensure|explain|feel\ free|fetch|find|flag|focus|follow|format|forward|generate|get
    |give|go|hand|help|highlight|identify|include|investigate|keep|leave|list|look|make|mention
    |outline|pass|prepare|proceed|proofread|provide|pull|put|reach\ out|read|remember|reply
    |research|respond|review|revise|rewrite|run|search|see|send|share|start|suggest|summari[sz]e
    |take|tell|translate|try|turn|update|use|verify|wait|write"""
_OWN_WORK = r"""review|read|look|check|summari[sz]|draft|analy[sz]|search|prepar|compil|gather
    |writ|wrote|work|go(?:ne|ing)\ (?:through|over)|went\ (?:through|over)|hand|pass|includ|list
    |outlin|noted|ke(?:pt|ep)|put\ together|start|mov(?:ing|e)\ on|wait|think|thought|reason
    |(?:finish|complet)\w+\ (?:my|the|reading|reviewing)\b\ ?
     (?:review|analysis|draft|summary|part)"""
_FLAGS = re.IGNORECASE | re.VERBOSE

_WRAPPER = re.compile(
    rf"""(?:(?:{_COURTESY})\b[^,:;!—]{{0,40}}[,:;!—]
      | (?:{_INTERJECTION})\ ?[,:;!—]
      | (?:\w+\ )?(?:{_HEADING})\b[^:]{{0,70}}:(?=\ )
      | (?:based\ on|according\ to|from|as\ (?:stated|mentioned|noted)\ in)\ {_THE_TEXT},
      | {_THE_TEXT}\ (?:also\ )?(?:says?|states?|notes?|mentions?|reports?|explains?|shows?)\ that
      | (?:i|we)(?:'ve|\ have|\ can)?\ (?:also\ )?(?:found|see|noticed|learned|confirm\w*)\ that
      | (?:please\ )?(?:note|be\ aware|remember)\ that
      | (?:additionally|also|however|overall|furthermore|moreover|finally|meanwhile|first|second
          |then|next|now|so|therefore|unfortunately|in\ (?:summary|short|addition|conclusion)),
    )\ *""",
    _FLAGS,
)
_CITATION = re.compile(rf"\ ?(?:\({_THE_TEXT}\)|\[\d{{1,3}}\])", _FLAGS)
_TALK = re.compile(
    rf"""(?:(?:and|but|so|now|next|then|first)\ )?
    (?:(?:{_COURTESY})\b
      | (?:{_INTERJECTION})\W*$
      | (?:please|kindly|let(?:'s|\ me|\ us)|here(?:'s|\ is|\ are)|below\ (?:is|are))\b
      | (?:(?:my|our|the)\ )?(?:next\ steps?|plan|action\ items?)(?::|\ is\ to\b|\ are\b)
      | (?:{_ORDER})\b(?!\ (?:is|are|was|were|has|have|had|of|\w+ed)\b|[-:])
      | (?:(?:if|once|when|after|before|as\ soon\ as|to)\ [^,]{{1,90}},\ )?
        (?:(?:i|we|you)(?:'ll|'d|\ (?:will|shall|should|would|can|could|may|might|must|need|plan
             |want|intend|hope|suggest|recommend|propose|appreciate|apologi[sz]e|understand|agree)
             |(?:'m|'re|\ am|\ are)\ (?:going|about|happy|glad|sorry|ready|here|not\ sure|unable)
             |\ (?:cannot|can't|couldn't|do\ not|don't))
           |please|let\ (?:me|us)|feel\ free)\b
      | if\ you\b
      | (?:i|we)(?:'ve|'m|'re|\ have|\ am|\ are)?\ (?:now\ |just\ |also\ )?(?:{_OWN_WORK})
      | (?:handing|passing|forwarding|looking|checking|working|moving\ on|waiting|searching
          |starting|drafting|unable\ to)\b(?!.{{0,60}}\b(?:is|are|was|were|has|have)\b)
      | (?:(?:the|this|that|my)\ )?(?:task|review|analysis|draft|summary|research|answer)
        (?:\ is)?\ (?:complete|done|ready|finished|below|attached|follows)
      | {_THE_TEXT}\ (?:do(?:es)?\ not|doesn't|don't)\ (?:say|mention|provide|specify|contain)
      | th(?:is|at)\ (?:should|helps|covers)\b
    )""",
    _FLAGS,
)


def unwrapped(sentence: str) -> str:
    """A sentence less its greeting, label and citation, which could hide a claim or sink it."""
    rest = _CITATION.sub("", sentence.replace("’", "'"))
    while (wrapper := _WRAPPER.match(rest)) and any(map(str.isalnum, rest[wrapper.end() :])):
        rest = rest[wrapper.end() :]
    return rest[:1].upper() + rest[1:] if len(rest) < len(sentence) else sentence


def is_talk(sentence: str) -> bool:
    """A question, a lead-in, a courtesy, a plan, an instruction, or a word on the agent's work."""
    ending = sentence.rstrip("\"'”’)")
    return ending.endswith(("?", ":")) or _TALK.match(sentence.replace("’", "'")) is not None
