import json
import subprocess
import sys
from pathlib import Path

from handrail.web.openapi import document
from handrail.web.routes import OPERATIONS

GOLDEN = Path(__file__).parent.parent / "golden" / "http-api-1.json"
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance,unsupported_method"
)


def promises(api):
    """Each route, parameter and status, and each field of each shape."""
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            yield from (f"{method} {path} ?{each['name']}" for each in operation["parameters"])
            yield from (f"{method} {path} {status}" for status in operation["responses"])
    for name, schema in api["components"]["schemas"].items():
        yield from (f"{name}.{field}" for field in schema.get("properties", ()))


def test_every_promise_of_the_first_release_is_kept():
    assert set(json.loads(GOLDEN.read_text())) <= set(promises(document(OPERATIONS)))


def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(start, tmp_path):
    server = start(keys=None, requests_per_minute=10**6)
    server.story("s1").frozen()
    # A stream never ends, and a hold would be waited out.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.wait" = 0')
    options = ["--exclude-path", "/api/decisions", "--checks", CHECKS, "--max-examples", "15"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    done = subprocess.run(
        [*command, *options, "--seed", "1", "--phases", "examples,fuzzing"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert f"Tested: {len(OPERATIONS) - 1}" in done.stdout


def test_an_unknown_route_gets_the_same_shape_of_refusal(server):
    answer = server.client().get("/api/nothing")
    assert (answer.status_code, answer.json()["error"]) == (404, "not_found")


def test_every_field_that_can_be_sent_or_received_is_described():
    shapes = document(OPERATIONS)["components"]["schemas"]
    # A report's entries are always left out here, and docs/ledger.md specifies them.
    bare = [
        f"{name}.{field}"
        for name in shapes.keys() - {"Entry", "Header", "Link"}
        for field, schema in shapes[name].get("properties", {}).items()
        if "description" not in schema
    ]
    assert not bare, "describe these in web/field_descriptions.toml"
