"""Verifying, replaying, querying, exporting and archiving the ledger. Only `archive` writes to Kafka.

A source is a `Connection`, the path of a ledger file, an export or an archive, or entries in memory.
"""

from handrail.audit.archive_topics import archive
from handrail.audit.faults import Fault
from handrail.audit.lineage import Node, NotFound
from handrail.audit.queries import (
    History,
    SessionSummary,
    export_json,
    export_pdf,
    history,
    sessions,
)
from handrail.audit.replaying import Replay, replay
from handrail.audit.verifying import Verification, verify
from handrail.audit.what_if import Change, Ruling, WhatIf
from handrail.kafka.connection import Connection

__all__ = [
    "Change",
    "Connection",
    "Fault",
    "History",
    "Node",
    "NotFound",
    "Replay",
    "Ruling",
    "SessionSummary",
    "Verification",
    "WhatIf",
    "archive",
    "export_json",
    "export_pdf",
    "history",
    "replay",
    "sessions",
    "verify",
]
