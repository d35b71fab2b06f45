import os

import pytest

from handrail import AsyncGuard
from handrail.ledger.stores import LedgerFileError, MemoryLedger
from tests.integrations.rig import POLICY

# Neither framework may export a trace, whatever keys the developer has set.
os.environ |= {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
}


@pytest.fixture
async def guard():
    async with AsyncGuard(POLICY) as guard:
        yield guard


@pytest.fixture
def fill_disk(monkeypatch):
    """Once it is called, the ledger takes no entry."""

    def append(*_):
        raise LedgerFileError("No space left on device")

    return lambda: monkeypatch.setattr(MemoryLedger, "append", append)
