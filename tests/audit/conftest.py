import pytest

from tests.audit.ledgers import interleaved, judged_story, plain_story, refund_story, save, sign


@pytest.fixture(scope="session")
def refund():
    return tuple(refund_story().entries)


@pytest.fixture(scope="session")
def entries():
    return tuple(interleaved(refund_story(), judged_story(), plain_story()))


@pytest.fixture
def ledger(tmp_path, entries):
    return save(tmp_path / "ledger.jsonl", entries)


@pytest.fixture
def folder(tmp_path, entries):
    return sign(entries, tmp_path / "checkpoints")
