"""Puts one handoff to the detector."""

from handrail.analysis import Corpus
from handrail.core.documents import Context, Document, Kind
from handrail.core.findings import Severity


def source(text, label="Brief"):
    return Document("s", Kind.SOURCE, label, text)


def result(text, tool="lookup", asked=None, **facts):
    return Document("r", Kind.RESULT, tool, text, asked, **facts)


def effect(tool, text="ok", asked="{}", **facts):
    return result(text, tool, asked, side_effect=True, **facts)


def earlier(text):
    return Document("p", Kind.HANDOFF, "analyst", text)


def corpus_of(*documents):
    """A corpus, and the bits of its evidence."""
    corpus, evidence = Corpus(), 0
    for document in documents:
        document = source(document) if isinstance(document, str) else document
        number = corpus.add(document)
        evidence |= (document.kind is not Kind.HANDOFF) << number
    return corpus, evidence


def findings(given, text, guardrail=None, actions=(), **context):
    documents = given if isinstance(given, list) else [given]
    corpus, evidence = corpus_of(*documents)
    context = Context(
        parents=(len(documents) - 1,),
        evidence=evidence,
        guardrails=[source(guardrail)] if guardrail else [],
        actions={action.tool: action for action in actions},
        **context,
    )
    return corpus.check(Document("h", Kind.HANDOFF, "writer", text), context)


def broken(given, text, **context):
    """The rules that would freeze the session."""
    found = findings(given, text, **context)
    return {finding.rule for finding in found if finding.severity is not Severity.LOW}


def grounded(value, *documents):
    corpus, evidence = corpus_of(*documents)
    return corpus.grounds(value, evidence)
