import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import standardwebhooks

from handrail import HandrailError
from handrail.web import Webhook
from tests.web.serving import served, until

SECRET = "whsec_" + b64encode(b"0123456789abcdef" * 2).decode()
FIRST_RELEASE_FIELDS = {
    *("session_id", "event_id", "reason", "agent_id", "tool", "expires_at", "entry_hash", "url")
}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        notice = standardwebhooks.Webhook(SECRET).verify(body, dict(self.headers))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.end_headers()
        self.server.heard.append((self.headers["webhook-id"], notice))

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.heard, server.statuses = [], []
        url = f"http://127.0.0.1:{server.server_port}/"
        server.webhook = lambda: Webhook(
            url, SECRET, "https://guard.example", retry_seconds=[0.01] * 3
        )
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def test_a_hold_and_a_freeze_are_announced_signed_and_without_the_agents_text(start, receiver):
    server = start(webhook=receiver.webhook())
    server.story("s 1").held(), server.story("s2").frozen()
    until(lambda: len(receiver.heard) == 2)
    notices = {notice["type"]: notice["data"] for _, notice in receiver.heard}
    assert notices["call.held"]["url"] == "https://guard.example/#/session?id=s+1&event=c"
    assert notices["session.frozen"]["reason"] == "drift"
    assert set(notices["call.held"]) >= FIRST_RELEASE_FIELDS
    assert "budget" not in str(notices) and "amount" not in str(notices)


def test_a_failed_notice_is_sent_again_under_the_same_id(start, receiver):
    receiver.statuses += [500, 302]
    start(webhook=receiver.webhook()).story().held()
    until(lambda: len(receiver.heard) == 3)
    assert len({notice_id for notice_id, _ in receiver.heard}) == 1


def test_a_notice_is_given_up_in_the_log_when_its_retries_are_spent(start, receiver, caplog):
    receiver.statuses += [503] * 10
    start(webhook=receiver.webhook()).story().frozen()
    until(lambda: "gave up" in caplog.text and len(receiver.heard) >= 4)
    assert len(receiver.heard) == 4


def test_after_a_restart_only_what_still_waits_is_announced(receiver, tmp_path):
    with served(ledger=tmp_path / "ledger.jsonl") as server:
        server.story("answered").held().approve("refund", {"amount": 840})
        server.story("waiting").held()
    with served(ledger=tmp_path / "ledger.jsonl", webhook=receiver.webhook()):
        until(lambda: receiver.heard)
    assert [notice["data"]["session_id"] for _, notice in receiver.heard] == ["waiting"]


@pytest.mark.parametrize(
    ("url", "secret", "cause"),
    [
        ("chat.example/hook", SECRET, "must begin with http"),
        ("https://chat.example", "", "HANDRAIL_WEBHOOK_SECRET"),
        ("https://chat.example", "a password", "base64"),
    ],
)
def test_a_webhook_that_could_not_work_is_refused_at_the_start(url, secret, cause):
    with pytest.raises(HandrailError, match=cause):
        Webhook(url, secret, "https://guard.example")
