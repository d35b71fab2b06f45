"""Every route of the API, in the order of its documentation."""

from handrail.web.routes import decisions, evaluate, events, ledger, server, sessions

OPERATIONS = (
    events.submit_event,
    decisions.follow_decisions,
    evaluate.evaluate_trace,
    sessions.read_queue,
    sessions.list_sessions,
    sessions.read_session,
    ledger.verify_session,
    ledger.export_session,
    server.read_caller,
    server.read_health,
)
