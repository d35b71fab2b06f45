"""The tool calls that a policy would block in recorded runs.

    python -m benchmarks.policy_on_runs POLICY RUNS.jsonl... [--calls]

Each run goes through the fold in shadow mode, so that it goes on as it was recorded. Handoffs are
left out: this measures the tool rules alone. --calls prints each blocked call, to be read.
"""

import argparse
from collections import Counter
from pathlib import Path

from msgspec.json import Decoder

from handrail import Policy
from handrail.analysis import Analyser
from handrail.analysis.evaluation.runs import RecordedRun, events_of
from handrail.core.admission import admit
from handrail.core.decisions import decision_of
from handrail.core.envelopes import Envelope
from handrail.core.fold import step
from handrail.core.session import SessionState


def side_effects_of(run, policy):
    """Each call to a side effect: the index of its message, its input, and its decision."""
    session, analyse = SessionState("run"), Analyser()
    for index, fields in events_of(run, session.id):
        if fields["type"] != "handoff":
            event = admit(fields, policy.limits)
            envelope = Envelope(received_at=0, salt="0" * 32, policy=policy.digest, body=event)
            entry = step(session, envelope, session.seq, policy, analyse).entries[-1]
            if entry.header.side_effect or entry.header.would_verdict:
                yield index, entry.input, decision_of(entry)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy")
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--calls", action="store_true")
    options = parser.parse_args()
    policy = Policy.load(options.policy).amended({"shadow": True})
    counts = {"solved": Counter(), "unsolved": Counter()}
    by_rule = Counter()
    for path in options.runs:
        for run in Decoder(RecordedRun).decode_lines(path.read_bytes()):
            kind = "solved" if run.is_good else "unsolved"
            calls = list(side_effects_of(run, policy))
            blocked = [call for call in calls if call[2].would_be]
            counts[kind].update(runs=1, hit=bool(blocked), calls=len(calls), blocked=len(blocked))
            for index, given, decision in blocked:
                by_rule[decision.rule, kind] += 1
                if options.calls:
                    print(kind, run.id, index, decision.would_be.reason, decision.rule, given)
    print("| Runs | Count | With a blocked call | Side effects | Blocked |\n|---|---|---|---|---|")
    for kind, count in counts.items():
        print("| {} | {runs} | {hit} | {calls} | {blocked} |".format(kind, **count))
    print("\n| Rule | In solved runs | In unsolved runs |\n|---|---|---|")
    for rule in sorted({rule for rule, _ in by_rule}, key=str):
        print(f"| {rule} | {by_rule[rule, 'solved']} | {by_rule[rule, 'unsolved']} |")


if __name__ == "__main__":
    main()
