from handrail.analysis.judges import JudgeRequest
from handrail.core.documents import Document, Kind


def request(text="The budget is $9k.", source="The budget is $5k.", **fields):
    evidence = (Document("a", Kind.SOURCE, "Budget", source),)
    fields = {"parents": evidence, "evidence": evidence} | fields
    return JudgeRequest(session_id="s", event_id="b", agent_id="writer", text=text, **fields)
