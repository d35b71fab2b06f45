"""One of the processes of test_over_kafka: ten callers, each in a session of its own."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from handrail import Guard

brokers, prefix, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
guard = Guard(brokers=brokers, prefix=prefix, timeout_seconds=120)


@guard.tool(idempotency_key=folder.name)
def send():
    with (folder / "runs").open("a") as runs:
        runs.write("ran\n")
    time.sleep(0.3)
    return {"receipt": time.time_ns()}


@guard.tool
def ship(order):
    (folder / "inside").mkdir()
    time.sleep(0.005)
    (folder / "inside").rmdir()


def opened(_):
    session = guard.session()
    session.source("Ship order 17, and send its receipt.")
    return session.tools("clerk")


with guard, ThreadPoolExecutor(10) as pool:
    callers = list(pool.map(opened, range(10)))
    print("ready", flush=True)
    sys.stdin.readline()
    print(*pool.map(lambda tools: tools.call("send")["receipt"], callers))
    list(pool.map(lambda tools: tools.call("ship", {"order": folder.name}), callers[:3]))
