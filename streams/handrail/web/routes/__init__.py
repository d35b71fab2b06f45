"""Every route of the API, in the order of its documentation."""

from handrail.web.routes import decisions, evaluate, events, labels, ledger, server, sessions

OPERATIONS = (
    events.submit_event,
    decisions.follow_decisions,
    evaluate.evaluate_trace,
    sessions.read_queue,
    sessions.list_sessions,
    sessions.read_session,
    ledger.verify_session,
    ledger.export_session,
    labels.list_labels,
    labels.export_labels,
    labels.read_label,
    labels.mark_handoff,
    labels.remove_label,
    server.read_caller,
    server.read_health,
)
