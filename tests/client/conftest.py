"""`guard` runs a test four times: in process and over Kafka, without and with `await`."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from handrail import AsyncGuard, Guard
from tests.client.world import ORDER, POLICY, Awaited
from tests.stack import running_stack


@pytest.fixture(scope="package")
def shop():
    with running_stack(POLICY, partitions=2) as stack:
        yield stack


@pytest.fixture(scope="package")
def loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(scope="package")
def background():
    with ThreadPoolExecutor(16) as pool:
        yield pool.submit


@pytest.fixture(params=["local", pytest.param("kafka", marks=pytest.mark.stream)])
def transport(request):
    return request.param


@pytest.fixture(params=["sync", "async"])
def new_guard(request, transport, loop, tmp_path):
    """Makes a guard on the test's one ledger. In process, the earlier guard must be closed."""
    made = []

    def new(**options):
        if transport == "kafka":
            options["brokers"] = request.getfixturevalue("shop").connection
        else:
            options |= {"policy": POLICY, "ledger": tmp_path / "ledger.jsonl"}
        options.setdefault("timeout_seconds", 120)
        sync = request.param == "sync"
        made.append(Guard(**options) if sync else Awaited(AsyncGuard(**options), loop))
        return made[-1]

    yield new
    for guard in made:
        guard.close()


@pytest.fixture
def guard(new_guard):
    return new_guard()


@pytest.fixture
def session(guard):
    session = guard.session()
    assert session.source(ORDER, label="Order").verdict == "allow"
    return session
