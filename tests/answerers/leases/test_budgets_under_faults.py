import json
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from decimal import Decimal

import pytest
import redis

from handrail import audit
from tests.answerers.leases.refunders import AMOUNT, CUSTOMERS
from tests.operations.commands import rows
from tests.stack import ROOT

pytestmark = pytest.mark.stream

REFUNDS_EACH = 100
LIMIT = REFUNDS_EACH * Decimal(str(AMOUNT))
POLICY = f"""
[tools.refund]
side_effect = true
access = "allow"

[budgets.daily_refunds]
tools = ["refund"]
per = "{{customer}}"
sum = "amount"
limit = {LIMIT}
window_seconds = 86400
"""


def test_fifty_callers_never_pass_a_budget_though_a_worker_dies_and_redis_is_emptied(
    start_stack, tmp_path
):
    stack, reports = start_stack(POLICY, workers=2), tmp_path / "reports"
    command = [sys.executable, "-m", "tests.answerers.leases.refunders"]
    command += [stack.brokers, stack.connection.prefix]

    def counted(what):
        lines = map(json.loads, reports.read_text().split("\n")[:-1])
        return Counter(customer for said, customer in lines if said == what)

    with ExitStack() as running:
        output = running.enter_context(reports.open("ab"))
        client = running.enter_context(redis.Redis.from_url(stack.redis_url))
        hosts = [
            running.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, cwd=ROOT)
            )
            for _ in range(5)
        ]
        stack.until(lambda: counted("paid").total() >= REFUNDS_EACH // 2)
        stack.workers[0].kill()
        client.flushall()
        assert counted("paid").total() < 2 * REFUNDS_EACH

        # An empty Redis would do the most harm when the budgets are used up.
        stack.until(lambda: counted("paid").total() >= 2 * REFUNDS_EACH)
        client.flushall()
        refused = counted("over_budget").total()
        stack.until(lambda: counted("over_budget").total() > refused + 100)
        for host in hosts:
            host.stdin.close()

    assert [host.returncode for host in hosts] == [0] * 5
    assert counted("paid") == dict.fromkeys(CUSTOMERS, REFUNDS_EACH)
    options = ["--redis", stack.redis_url, "--prefix", stack.connection.prefix]
    listed = rows("leases", "list", "--budgets", *options)
    assert {row["per"]: Decimal(row["used"]) for row in listed} == dict.fromkeys(CUSTOMERS, LIMIT)
    assert audit.replay(stack.connection).ok
