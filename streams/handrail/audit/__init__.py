"""Verifying, replaying, querying, exporting and archiving the ledger. Only `archive` writes.

A source is a `Connection`, a ledger file, an export, an archive, or entries in memory.
"""

from handrail.audit.archive_topics import archive
from handrail.audit.csv_export import export_csv
from handrail.audit.faults import Fault
from handrail.audit.finding import sessions
from handrail.audit.lineage import Node, NotFound
from handrail.audit.queries import (
    History,
    export_json,
    export_pdf,
    histories,
    history,
)
from handrail.audit.replaying import Replay, replay
from handrail.audit.verifying import Verification, verify
from handrail.audit.what_if import Change, Ruling, WhatIf
from handrail.kafka.connection import Connection
from handrail.ledger.filters import Filter
from handrail.ledger.projections import SessionSummary

__all__ = [
    "Change",
    "Connection",
    "Fault",
    "Filter",
    "History",
    "Node",
    "NotFound",
    "Replay",
    "Ruling",
    "SessionSummary",
    "Verification",
    "WhatIf",
    "archive",
    "export_csv",
    "export_json",
    "export_pdf",
    "histories",
    "history",
    "replay",
    "sessions",
    "verify",
]
