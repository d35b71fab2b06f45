"""An in-process tool decision with its ledger entry, against agent-governance-toolkit.

    python -m benchmarks.in_process [--toolkit-python PATH] [--json]

Each side has ten rules, of which the last fits, and is given the same call with about 1 KB of
input. Handrail's side is the public `session.propose`, from a dict to the decision. The toolkit's
is `PolicyEvaluator.evaluate` and `AuditLog.log`. Each runs in its own process, in alternating
rounds, and the figure is the median round's CPU time. Without --toolkit-python, the toolkit is
installed in a temporary environment.

A second table times a session's 100th call with no rule and with three that read the history. In
one session every third call has been under those rules; in the other none has, so they must read
all 99 earlier calls at once.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

TOOLKIT = "agent-governance-toolkit[core]==4.1.0"
ROUNDS = 21
CALLS = 2_000
TOOLS = [f"tool_{number}" for number in range(10)]
NOTE = "The customer says that the parcel came late and that its box was torn. " * 14


def arguments(number):
    return {"order_id": f"A-{number}", "amount": 84, "note": NOTE}


def handrail_side():
    from handrail import Guard, Policy

    policy = Policy("".join(f'[tools.{tool}]\naccess = "allow"\n' for tool in TOOLS))

    def new_round():
        session = Guard(policy).session()
        session.source("Please look at my order.")

        def decide(given):
            return session.propose("support", TOOLS[-1], given).decision.accepted

        return decide

    return new_round


def toolkit_side():
    from agent_os.policies.evaluator import PolicyEvaluator
    from agent_os.policies.schema import PolicyDocument
    from agentmesh.governance.audit import AuditLog

    rules = [
        {
            "name": tool,
            "condition": {"field": "tool_name", "operator": "eq", "value": tool},
            "action": "allow",
        }
        for tool in TOOLS
    ]
    evaluator = PolicyEvaluator([PolicyDocument(rules=rules, defaults={"action": "deny"})])

    def new_round():
        log = AuditLog()

        def decide(given):
            decision = evaluator.evaluate({"tool_name": TOOLS[-1], **given})
            log.log("tool_call", "support", TOOLS[-1], data=given, policy_decision=decision.action)
            return decision.allowed

        return decide

    return new_round


HISTORY_RULES = [
    'history.exists(c, c.tool == "get_order" && c.ok && c.input.id == input.order_id'
    " && input.amount <= c.output.total)",
    '!history.exists(c, c.tool == "refund" && c.input.order_id == input.order_id)',
    'last("verify") != null && last("verify").ok && last("verify").output.verified',
]
SESSIONS = 40


def policy_with(rules):
    from handrail import Policy

    required = "".join(f"[[tools.refund.require]]\nthat = '{rule}'\n" for rule in rules)
    return Policy(f"[tools.get_order]\n[tools.verify]\n[tools.refund]\n{required}")


def hundredth_call(policy, refunds_before):
    """Microseconds for one decision, in a new session of 99 calls with their results."""
    from handrail import Guard

    session = Guard(policy).session()
    session.source("Please look at my orders.")
    order = {"total": 84.2, "items": [{"sku": f"S-{n}", "note": NOTE[:80]} for n in range(8)]}
    for number in range(33):
        refunds = refunds_before and number < 32
        third = ("refund", arguments(number)) if refunds else ("get_order", {"id": f"B-{number}"})
        for tool, given in (("get_order", {"id": f"A-{number}"}), ("verify", {}), third):
            call = session.propose("support", tool, given)
            call.start()
            call.report(json.dumps(order if tool == "get_order" else {"verified": True}))
    given = arguments(32)
    began = time.process_time_ns()
    decision = session.propose("support", "refund", given).decision
    spent = time.process_time_ns() - began
    assert decision.accepted, decision.message
    return spent / 1e3


def measure_history():
    plain, ruled = policy_with([]), policy_with(HISTORY_RULES)
    cases = {"none": (plain, True), "used": (ruled, True), "first": (ruled, False)}
    times = {name: [] for name in cases}
    for _ in range(SESSIONS):
        for name, case in cases.items():
            times[name].append(hundredth_call(*case))
    return {f"history_{name}_us": statistics.median(each) for name, each in times.items()}


SIDES = {"handrail": handrail_side, "toolkit": toolkit_side}


def serve(side):
    """Run a round for each line that comes, and print its microseconds a call."""
    new_round = SIDES[side]()
    inputs = [arguments(number) for number in range(CALLS)]
    for _ in sys.stdin:
        decide = new_round()
        began = time.process_time()
        allowed = sum(map(decide, inputs))
        spent = time.process_time() - began
        assert allowed == CALLS
        print(spent / CALLS * 1e6, flush=True)


def install_toolkit(folder):
    print(f"installing {TOOLKIT} in a temporary environment", file=sys.stderr)
    python = str(Path(folder, "bin", "python"))
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip = [python, "-m", "pip", "install", "-q", "--disable-pip-version-check", TOOLKIT]
    subprocess.run(pip, check=True, stdout=sys.stderr)
    return python


def measure(toolkit_python=None):
    with ExitStack() as resources:
        if toolkit_python is None:
            toolkit_python = install_toolkit(resources.enter_context(tempfile.TemporaryDirectory()))
        children = {
            side: resources.enter_context(
                subprocess.Popen(
                    [python, "-P", "-W", "ignore", __file__, "--side", side],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for side, python in (("handrail", sys.executable), ("toolkit", toolkit_python))
        }
        rounds = {side: [] for side in children}
        for _ in range(ROUNDS):
            for side, child in children.items():
                print(file=child.stdin, flush=True)
                rounds[side].append(float(child.stdout.readline()))
    ours, theirs = (statistics.median(rounds[side]) for side in SIDES)
    return {"handrail_us": ours, "toolkit_us": theirs, "ratio": ours / theirs}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--toolkit-python", help="a Python that already has the toolkit")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        serve(options.side)
        return
    result = measure(options.toolkit_python) | measure_history()
    if options.json:
        print(json.dumps(result))
        return
    print("| Measure | Handrail | Toolkit | Ratio | Goal |\n|---|---|---|---|---|")
    print(
        "| An in-process tool decision with its entry | {handrail_us:.1f} µs | "
        "{toolkit_us:.1f} µs | {ratio:.2f} | at most 1.0 |".format(**result)
    )
    print("\n| The 100th call | Three history rules | None | Ratio | Goal |\n|---|---|---|---|---|")
    none = result["history_none_us"]
    for label, name in (("The rules have run before", "used"), ("Their first run", "first")):
        spent = result[f"history_{name}_us"]
        print(f"| {label} | {spent:.0f} µs | {none:.0f} µs | {spent / none:.2f} | at most 3.0 |")


if __name__ == "__main__":
    main()
