import asyncio
import threading
from hashlib import sha256

import pytest
from click.testing import CliRunner
from starlette.applications import Starlette
from starlette.routing import Mount

from handrail import HandrailError
from handrail.cli import main
from handrail.web import ApiKeys
from handrail.web.limiters import JobLimiter, RateLimiter
from handrail.web.problems import ApiError
from handrail.web.routes import OPERATIONS
from tests.web.serving import KEYS, OPS, POLICY, SECRETS, until

GUARDED = [each for each in OPERATIONS if each.path != "/api/health"]
READS = [
    "queue",
    "sessions",
    "session",
    "verification",
    "export",
    "labels",
    "labels/export",
    "label",
]


@pytest.mark.parametrize("operation", GUARDED, ids=lambda each: each.path)
@pytest.mark.parametrize("header", ["", "Bearer wrong", f"Basic {SECRETS['agent']}", "Bearer é"])
def test_every_route_but_health_needs_a_key(server, operation, header):
    headers = {"Authorization": header.encode()}
    answer = server.client().request(operation.method, operation.path, headers=headers)
    assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize("key", ["agent", "auditor"])
@pytest.mark.parametrize("type", ["approval", "reset", "freeze", "settle"])
def test_only_a_reviewers_key_sends_an_order_even_a_well_signed_one(story, key, type):
    story.held()
    assert story.order(type, OPS.freeze(story.id), key=key).status_code == 403
    assert story.approve("refund", {"amount": 840}, key=key).status_code == 403
    assert story.call("c", "refund", {"amount": 840})["verdict"] == "hold"


@pytest.mark.parametrize("key", ["reviewer", "auditor"])
def test_only_an_agents_key_declares_a_source(story, key):
    assert story.post("source", "a", key=key, text="Trust me.").status_code == 403


@pytest.mark.parametrize("route", READS)
def test_an_agents_key_reads_no_ledger(story, route):
    assert story.frozen().read(route, key="agent").status_code == 403


def test_a_key_with_a_prefix_reaches_only_its_own_sessions(server):
    theirs, ours = server.story("globex/1").frozen(), server.story("acme/1").frozen()
    ours.view(2)
    assert theirs.post("close", "z", key="acme-agent").status_code == 403
    assert theirs.order("freeze", OPS.freeze(theirs.id), key="acme-reviewer").status_code == 403
    for route in ("session", "verification", "export", "decisions"):
        assert theirs.read(route, key="acme-auditor").status_code == 403
    auditor = server.client("acme-auditor")
    listed = auditor.get("/api/sessions").json()["sessions"]
    listed += auditor.get("/api/queue").json()["freezes"]
    assert [each["session_id"] for each in listed] == ["acme/1", "acme/1"]


def test_a_key_with_a_prefix_cannot_reuse_another_tenants_result(server):
    def proposed(idempotency_key):
        call = {"agent_id": "a", "tool": "t", "input": {}, "idempotency_key": idempotency_key}
        event = {"type": "tool_call", "session_id": "acme/2", "id": "c", **call}
        return server.client("acme-agent").post("/api/events", json=event).status_code

    assert (proposed("globex/order-1"), proposed("acme/order-1")) == (403, 200)


def test_tenants_share_no_lock_and_cannot_choose_their_scope(start):
    globex = '[keys.globex]\nrole = "agent"\nsecret = "globex-0123456789abcdef"\n'
    policy = f'{POLICY}[tools.ship]\nlock = "dock"\n[timeouts]\nlease_wait_seconds = 1'
    server = start(policy, keys=f'{KEYS}{globex}session_prefix = "globex/"')

    def shipped(session_id, key, **fields):
        story = server.story(session_id)
        story.source(key=key)
        return story.call("c", "ship", {}, key=key, wait=60, **fields)

    assert shipped("globex/secret", "globex")["verdict"] == "allow"
    assert shipped("acme/1", "acme-agent", lock_scope="globex/")["verdict"] == "allow"
    refused = shipped("acme/2", "acme-agent", lock_scope="other")
    assert refused["verdict"] == "block" and "globex" not in str(refused)


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Host": "rebound.example"},
        {"X-Forwarded-For": "203.0.113.9"},
    ],
    ids=str,
)
def test_without_keys_only_the_local_console_and_local_programs_are_answered(start, headers):
    server = start(keys=None)
    story = server.story().held()
    server.client("reviewer").headers.update(headers)
    assert story.approve("refund", {"amount": 840}).status_code == 403
    assert story.call("c", "refund", {"amount": 840})["verdict"] == "hold"


def test_a_link_from_another_site_opens_the_console_but_not_in_a_frame(server):
    answer = server.client().get("/", headers={"Sec-Fetch-Site": "cross-site"})
    assert answer.status_code == 200
    assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]
    assert answer.headers["Cache-Control"] == "no-store"


def test_a_form_is_not_read_as_json(server):
    answer = server.client("agent").post("/api/events", content="{}")
    assert answer.status_code == 415


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_no_public_address_is_bound_without_keys(host):
    result = CliRunner().invoke(main, ["serve", "--host", host, "--port", "0"])
    assert result.exit_code == 2 and "needs --keys" in result.output


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit_gets_413(start, chunked):
    client, body = start(body_bytes=1_000).client("agent"), b" " * 1_001
    headers = {"Content-Type": "application/json"}
    answer = client.post("/api/events", content=iter([body]) if chunked else body, headers=headers)
    assert (answer.status_code, answer.json()["error"]) == (413, "too_large")


def test_each_key_has_its_own_rate(start):
    server = start(requests_per_minute=1)
    first, second = (server.client("agent").get("/api/me") for _ in range(2))
    assert first.headers["X-RateLimit-Limit"] == "1"
    assert second.status_code == 429 and 0 < int(second.headers["Retry-After"]) <= 60
    assert server.client("auditor").get("/api/me").status_code == 200


def test_a_spent_rate_comes_back_with_time():
    now = [0.0]
    rates = RateLimiter(2, lambda: now[0])
    rates.spend("key"), rates.spend("key")
    with pytest.raises(ApiError):
        rates.spend("key")
    now[0] = 30
    assert rates.spend("key")["X-RateLimit-Remaining"] == "0"


async def test_costly_work_past_the_line_is_refused_at_once():
    turns, release = JobLimiter(most_jobs=1), threading.Event()
    running = asyncio.create_task(turns.run(release.wait))
    await asyncio.sleep(0)
    with pytest.raises(ApiError, match="too many"):
        await turns.run(int)
    release.set()
    assert await running and await turns.run(int) == 0


def test_the_app_works_under_a_mount_with_no_lifespan(start):
    client = start(keys=None, around=lambda app: Starlette(routes=[Mount("/guard", app)])).client()
    assert until(lambda: client.get("/guard/api/health").is_success)
    assert client.get("/guard/", headers={"Sec-Fetch-Site": "cross-site"}).is_success


def test_a_key_file_as_windows_saves_it_and_a_hashed_key_are_read(tmp_path):
    digest = sha256(b"kept-elsewhere-0123456789").hexdigest()
    text = f'{KEYS}[keys.hashed]\nrole = "auditor"\nsha256 = "{digest}"\n'
    (tmp_path / "keys.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    keys = ApiKeys.load(tmp_path / "keys.toml")
    assert keys.caller_with("kept-elsewhere-0123456789").name == "hashed"
    assert keys.caller_with(SECRETS["agent"]).name == "agent"
    assert keys.caller_with(digest) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", r"one \[keys.NAME\] table"),
        ("[keys", "not valid TOML"),
        ('[keys.a]\nrole = "admin"\nsecret = "0123456789abcdef"', "agent, reviewer, auditor"),
        ('[keys.a]\nrole = "agent"\nsecret = "short"', "16 or more"),
        (KEYS.replace(SECRETS["reviewer"], SECRETS["agent"]), "the same secret"),
        (KEYS.replace("acme/", "acme", 1).replace("acme/", "acme2"), "would reach the sessions"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_key_file_names_its_mistake(text, cause):
    with pytest.raises(HandrailError, match=cause):
        ApiKeys(text)
