"""A host whose ten callers ask for refunds, each in a new session, until its stdin is closed.

python -m tests.answerers.leases.refunders BROKERS PREFIX
"""

import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from handrail import Guard, Refused

CALLERS = 10
CUSTOMERS = ("ann", "bob")
AMOUNT = 7.3


class Declined(Exception):
    pass


def report(what, customer):
    os.write(1, json.dumps([what, customer]).encode() + b"\n")


def keep_asking(guard, caller, stopped):
    def refund(customer, amount):
        if attempt % 5 == 4:
            raise Declined
        report("paid", customer)

    for attempt in count(caller):
        customer, session = CUSTOMERS[attempt % 2], guard.session()
        session.source("Refund what is asked.")
        # Half of the calls take a key along with their charge.
        key = session.id if caller % 2 else None
        arguments = {"customer": customer, "amount": AMOUNT}
        try:
            session.propose("clerk", "refund", arguments, idempotency_key=key).run(refund)
        except Declined:
            pass
        except Refused as refusal:
            report(refusal.decision.reason, customer)
            stopped.wait(1)
        if stopped.is_set():
            return


def main(brokers, prefix):
    stopped = threading.Event()
    with (
        Guard(brokers=brokers, prefix=prefix, timeout_seconds=240) as guard,
        ThreadPoolExecutor(CALLERS) as pool,
    ):
        callers = [pool.submit(keep_asking, guard, number, stopped) for number in range(CALLERS)]
        sys.stdin.read()
        stopped.set()
        for caller in callers:
            caller.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
