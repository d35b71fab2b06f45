"""`handrail dev`: the embedded stack, kept up, with the console in front of it."""

import logging
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlencode

import click
from click.core import ParameterSource

from handrail.cli.judge_options import judge_options
from handrail.cli.policy_options import policy_option
from handrail.cli.serve import DEFAULT_PORT, has_web_extra, until_stopped
from handrail.errors import HandrailError

if TYPE_CHECKING:
    from socket import socket

    from handrail.client import Call, Guard, Reviewer
    from handrail.core.policy import Policy

_REVIEWER = "handrail-dev"
_LOOPBACK = "127.0.0.1"
_DEMO_APPROVAL_SECONDS = 86_400


@click.command()
@policy_option
@judge_options
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help=f"For the console and the HTTP API.  [default: {DEFAULT_PORT}, or else a free one]",
)
@click.option(
    "--decision-format",
    type=click.Choice(["avro", "json"]),
    default="avro",
    show_default=True,
    help="How decisions and dead letters are written.",
)
def command(policy: "Policy", judge: str | None, port: int | None, decision_format: str) -> None:
    """Keep a broker, Redis and a worker up, with the review console.

    Without --policy, the demo's policy and sessions are loaded. Either way a throwaway reviewer's
    key is added to the policy. Everything is gone after Ctrl-C.
    """
    from handrail.cli.terminal import out
    from handrail.client import Guard, Reviewer
    from handrail.runtime.embedded.stack import Stack

    logging.basicConfig(format="%(message)s")
    demo = click.get_current_context().get_parameter_source("policy") is ParameterSource.DEFAULT
    reviewer = Reviewer.generate()
    with until_stopped(), ExitStack() as resources:
        listener = resources.enter_context(_listener(port)) if has_web_extra() else None
        stack = Stack(
            _demo_policy(reviewer) if demo else _with_reviewer(policy, reviewer),
            worker_args=["--judge", judge] if judge else [],
            decision_format=decision_format,
        )
        resources.enter_context(stack)
        guard = resources.enter_context(Guard(brokers=stack.connection))
        # The stack's own folder goes even after kill -9.
        key_file = stack.data_dir(stack.workers[0]).with_name("reviewer.key")
        reviewer.save(key_file)
        if demo:
            _load_demo(guard, reviewer)
        places = {"Brokers": stack.brokers, "Redis": stack.redis_url, "Key": str(key_file)}
        places |= _serve_console(resources, guard, stack.policy, listener, key_file)
        for name, place in places.items():
            out.print(f"{name:<9}{place}")
        if demo:
            out.print("\nThe demo's policy and sessions are loaded; --policy FILE starts empty.")
        out.print(f"Try: handrail sessions --brokers {stack.brokers}\nReady. Ctrl-C stops it all.")
        while True:
            stack.check()
            time.sleep(0.5)


def _listener(port: int | None) -> "socket":
    from handrail.http_server import listen

    if port is None:
        with suppress(HandrailError):
            return listen(_LOOPBACK, DEFAULT_PORT)
    return listen(_LOOPBACK, port or 0)


def _with_reviewer(policy: "Policy", reviewer: "Reviewer") -> "Policy":
    return policy.amended({"reviewers": {_REVIEWER: reviewer.public_key}})


def _demo_policy(reviewer: "Reviewer") -> "Policy":
    from handrail.client import story
    from handrail.core.policy import Policy

    policy = Policy(story.policy_text(reviewer.public_key))
    return policy.amended({"timeouts": {"approval_seconds": _DEMO_APPROVAL_SECONDS}})


def _load_demo(guard: "Guard", reviewer: "Reviewer") -> None:
    from handrail.client import story

    story.play(guard, reviewer, leave_open=True)
    for held in guard.pending().calls:
        call = guard.session(held.session_id).pick_up(held.call_id)
        threading.Thread(target=_refund_if_approved, args=[call], daemon=True).start()


def _refund_if_approved(call: "Call") -> None:
    with suppress(HandrailError):
        call.wait()
        call.run(lambda order_id, amount: f"Refunded ${amount:.2f} for order {order_id}.")


def _serve_console(
    resources: ExitStack,
    guard: "Guard",
    policy: "Policy",
    listener: "socket | None",
    key_file: Path,
) -> dict[str, str]:
    if listener is None:
        return {"Console": 'needs the extra "web": pip install ".[web]"'}
    from handrail.http_server import in_background, url_of
    from handrail.web import make_app

    resources.enter_context(in_background(make_app(guard.as_async(), policy=policy), listener))
    # A fragment is never sent, so the key reaches the browser without passing through the server.
    fragment = urlencode({"key": "".join(key_file.read_text().splitlines()[1:-1])})
    return {"API": f"{url_of(listener)}/docs", "Console": f"{url_of(listener)}/#/?{fragment}"}
