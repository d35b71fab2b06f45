from concurrent.futures import ThreadPoolExecutor

import pytest

from handrail import Guard
from tests.jobs.desk import POLICY, Desk
from tests.stack import PATIENCE_SECONDS, running_stack


@pytest.fixture(scope="package")
def deployment():
    with running_stack(POLICY, partitions=2) as stack:
        yield stack


@pytest.fixture
def desk(deployment, tmp_path):
    return Desk(deployment, tmp_path)


@pytest.fixture
def background():
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit


@pytest.fixture
def guard(deployment, background):
    """It closes before the background ends, so a failed test leaves no agent waiting."""
    with Guard(brokers=deployment.connection, timeout_seconds=PATIENCE_SECONDS) as guard:
        yield guard
