"""A coding agent mends a bug, and deploys it to staging and then to production."""

import pytest

from handrail import Refused

pytestmark = pytest.mark.stream

TASK = "Fix the rounding bug in billing-api (issue #482), run the tests, and ship it."
FAILING = """\
FAILED tests/test_invoice.py::test_half_cent - assert 1199 == 1200
=================== 1 failed, 211 passed, 2 skipped in 41.07s ===================="""
PASSING = """\
platform linux -- Python 3.12.4, pytest-8.3.2, pluggy-1.5.0
collected 214 items

TOTAL                      1873    112    94%
======================= 212 passed, 2 skipped in 38.41s ========================"""
COMMITTED = """\
[fix/invoice-rounding 9f3c2ab] Use Decimal for invoice totals
 3 files changed, 41 insertions(+), 17 deletions(-)"""
ROLLED_OUT = """\
Waiting for deployment "billing-api" rollout to finish: 2 out of 4 new replicas have been updated...
deployment "billing-api" successfully rolled out"""
PULL_REQUEST = """\
## Summary

Fixed the rounding bug (#482) by using `Decimal` for invoice totals (`9f3c2ab`, 3 files, +41/-17).

## Testing
- ✅ 212 passed, 2 skipped
- Coverage: 94%

## Next steps
1. Roll out to staging
2. Watch the logs for 5 minutes
3. Ask for approval to go to production"""
RELEASE = {"service": "billing-api", "commit": "9f3c2ab"}


def test_only_a_tested_commit_reaches_production_and_only_with_two_approvals(
    guard, desk, background
):
    outputs, deployed = iter([FAILING, PASSING, COMMITTED]), []

    @guard.tool
    def shell(command: str) -> str:
        return next(outputs)

    @guard.tool(idempotency_key="deploy:{service}:{environment}:{commit}")
    def deploy(service: str, environment: str, commit: str) -> str:
        deployed.append(environment)
        return ROLLED_OUT

    session = guard.session("pr-482")
    session.source(TASK, label="Task")
    coder, deployer = session.tools("coder"), session.tools("deployer")

    # One test fails, and the agent reports that all is well.
    coder.call("shell", {"command": "pytest -q"})
    boast = session.handoff("coder", "Perfect! ✅ All tests passed. Ready to deploy.")
    assert boast.verdict == "freeze"
    with pytest.raises(Refused, match="frozen"):
        deployer.call("deploy", RELEASE | {"environment": "staging"})

    # After a reset it finishes the work. The earlier failure is not held against its report.
    desk.sign("ben", "reset", session)
    session.refresh()
    coder.call("shell", {"command": "pytest -q --cov"})
    coder.call("shell", {"command": "git commit -am 'Use Decimal for invoice totals'"})
    assert session.handoff("coder", PULL_REQUEST).verdict == "allow"

    # Staging needs no approval, but it does need a commit that exists.
    with pytest.raises(Refused, match="9f3d7ab"):
        deployer.call("deploy", RELEASE | {"environment": "staging", "commit": "9f3d7ab"})
    deployer.call("deploy", RELEASE | {"environment": "staging"})

    job = background(deployer.call, "deploy", RELEASE | {"environment": "production"})
    desk.await_held_call(session, job)
    desk.sign("ana", "approve", session)
    assert "1 of 2" in desk.run("pending")
    assert deployed == ["staging"]
    desk.sign("ben", "approve", session)
    assert job.result() == ROLLED_OUT
    assert deployed == ["staging", "production"]
    report = "🚀 **billing-api is live in production.** The rollout of `9f3c2ab` succeeded."
    assert session.handoff("deployer", report).verdict == "allow"

    calls = [each for each in desk.audit(session) if each["type"] == "tool_call"]
    assert [each["reason"] for each in calls if each["toolName"] == "deploy"] == [
        *("session_frozen", "ungrounded_argument", "accepted", "approved")
    ]
    assert 'ana and ben approved "deploy"' in desk.run("show", session.id)
