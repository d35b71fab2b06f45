"""The words that tell kinds of sentence, and languages, apart: for verbose regular expressions."""

COURTESY = r"""thanks?|many\ thanks|cheers|hi|hello|hey|dear|greetings|welcome|sure|of\ course
    |good\ (?:morning|afternoon|evening|luck|catch|question|point|news|idea)|ok(?:ay)?|alright
    |all\ right|understood|got\ it|noted|acknowledged|no\ (?:problem|worries)|will\ do|on\ it
    |(?:great|nice|good)\ (?:question|work|job|news|point)|well\ done|sorry|apologies|sincerely
    |(?:sounds|looks)\ (?:good|great|fine|right)|makes\ sense|(?:best|kind|warm)\ (?:regards|wishes)
    |regards|(?:happy|glad)\ to|hope|have\ a\ (?:good|great|nice)|looking\ forward|over\ to
    |(?:one|just\ a)\ (?:moment|second|minute)|you(?:'re|\ are)\ (?:welcome|right)"""

INTERJECTION = r"""great|perfect|excellent|good|right|yes|no|done|agreed|best|all\ (?:set|done)
    |ready|certainly|absolutely|hmm|well"""

CONNECTIVE = r"""additionally|also|however|overall|furthermore|moreover|finally|meanwhile|first
    |second|third|then|next|now|so|therefore|unfortunately|in\ (?:summary|short|addition|conclusion)
    |to\ (?:summari[sz]e|recap|sum\ up)|as\ requested|for\ context"""

HEADING = r"""summary|notes?|update|status|task|todo|answer|results?|findings?|reply|message|draft
    |handoff|tl;?dr|fyi|overview|conclusion|recap|here(?:'s|\ is|\ are)|below|step\ \d+"""

THE_TEXT = r"""(?:(?:the|this|these|my|our|your)\ )?
    (?:(?:given|provided|above|structured|available|news|search|tool)\ ){0,2}
    (?:article|passages?|text|documents?|sources?|summary|data|information|context|news|overview
      |story|evidence|results?|notes?|answer|details|findings)
    (?:\ \d+(?:,?\ (?:and\ )?\d+){0,4})?(?:\ (?:given|provided|above))?"""

ROLE = r"""agent|researcher|writer|analyst|editor|reviewer|planner|coder|tester|assistant|critic
    |summari[sz]er|orchestrator|supervisor|executor|next\ (?:step|stage)"""

OWN_WORK = r"""review|read|look|check|summari[sz]|draft|analy[sz]|search|prepar|compil|gather|writ
    |wrote|work|(?:gone|going|went)\ (?:through|over)|hand|pass|includ|list|outlin|noted|ke(?:pt|ep)
    |put\ together|start|mov(?:ing|e)\ on|wait|finish|complet(?:ed)?\ (?:my|our)|attach|tried
    |receiv(?:ed)?\ your|got\ your|have\ (?:all|enough|everything|what)"""

EDITING = r"""added|updated|edited|changed|fixed|refactored|renamed|moved|merged|removed|dropped|cut
    |rewrote|rewritten|reworded|revised|shortened|tightened|formatted|implemented|created"""

PROPOSAL = r"""recommend\w*|suggest\w*|propos\w*|idea|angle|pick|choice|option|confidence|verdict
    |assessment|hypothesis"""

INTENT = r"""will|shall|should|would|can|could|may|might|must|need|plan|want|intend|hope|appreciate
    |apologi[sz]e|understand|agree|cannot|can't|couldn't|won't|do\ not|don't|have\ to
    |look\ forward"""

STATE_OF_MIND = r"""going|about|happy|glad|sorry|ready|here|done|sure|unsure|unable|afraid|grateful
    |pleased|available|on\ it"""

APPRAISAL = r"""good|great|fine|quick|easy|clear|unclear|helpful|useful|interesting|important|worth
    |right|correct|straightforward|tricky|odd|strange|best|better|enough|all|everything|it|ready"""

ORDER = r"""add|analy[sz]e|answer|apply|ask|assess|avoid|be|begin|calculate|call|check|choose
    |compare|compile|confirm|consider|contact|continue|create|describe|do\ not|don't|double-check
    |draft|edit|ensure|escalate|explain|fetch|find|flag|focus|follow|format|forward|generate|get
    |give|go|hand|help|highlight|identify|include|investigate|keep|leave|list|look|make|mention
    |monitor|never|outline|pass|prepare|proceed|proofread|provide|pull|put|reach\ out|read|remember
    |reply|research|respond|review|revise|rewrite|run|search|see|send|share|start|suggest
    |summari[sz]e|take|tell|translate|try|turn|update|use|verify|wait|write"""

NOT_A_VERB = r"""about|above|across|after|against|all|almost|along|although|amid|among|and|around|as
    |at|the|because|before|behind|below|beside|between|beyond|both|but|by|despite|even|for|from
    |given|half|how|if|in|inside|into|just|last|later|like|maybe|near|next|not|now|of|on|once|only
    |or|outside|over|per|perhaps|quite|since|so|still|such|that|then|though|through|throughout|to
    |today|tomorrow|tonight|under|unless|unlike|until|upon|what|when|whenever|where|whereas|whether
    |while|why|with|within|without|yesterday|yet|\w+(?:day|ing|ed|ly|[^s]s)"""

ENGLISH_WORDS = r"""the|and|of|to|is|are|was|were|be|been|has|have|had|it|its|this|that|with|from|by
    |for|at|on|not|they|their|you|your|we|he|she|his|which|will|would|there"""

OTHER_LANGUAGES_WORDS = r"""der|die|das|und|ist|nicht|mit|ein|eine|wurde|ich|sie|für|von|zu|auf|het
    |een|niet|zijn|voor|le|les|des|et|est|une|pas|vous|pour|dans|du|été|el|los|las|que|una|es|por
    |para|con|su|sido|il|di|che|è|della|non|não|uma|foi|com|och|att|är|og|ikke|się|jest|nie|bir|ve
    |yang|dan"""
