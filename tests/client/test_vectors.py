"""The vectors that hold every client to the same bytes. clients/typescript reads them too."""

import json
from pathlib import Path

import msgspec
import pytest

from handrail import HandrailError, Reviewer
from handrail.client import Scope, values
from handrail.client.reviewer import FreezeHash, canonical_input, load_key
from handrail.client.tools import key_from
from handrail.core.admission import admit
from handrail.core.canonical import load_exact
from handrail.core.events import EVENT_TYPES, Invalid, event_digest
from handrail.core.limits import Limits
from handrail.core.tokens import Order, input_digest, sign, verify

GOLDEN = Path(__file__).parent.parent / "golden"
KEY_FILE = GOLDEN / "reviewer-key-1.pem"
VECTORS = json.loads((GOLDEN / "vectors-1.json").read_bytes())


def each(name):
    return pytest.mark.parametrize("vector", VECTORS[name], ids=range(len(VECTORS[name])))


@each("inputs")
def test_an_input_has_its_canonical_form_and_digest(vector):
    assert canonical_input(vector["json"]) == vector["canonical"]
    assert input_digest(vector["canonical"]) == vector["digest"]


@each("doubles")
def test_a_float_is_written_as_its_shortest_decimal(vector):
    assert canonical_input({"n": vector["double"]}) == f'{{"n":{vector["canonical"]}}}'


@each("refused_inputs")
def test_an_ambiguous_input_is_refused(vector):
    with pytest.raises(HandrailError):
        canonical_input(vector)


@each("events")
def test_an_event_has_its_digest(vector):
    event = admit(vector["event"], Limits())
    assert not isinstance(event, Invalid)
    assert event_digest(event) == vector["digest"]


def test_every_type_of_event_and_order_has_a_vector():
    assert {vector["event"]["type"] for vector in VECTORS["events"]} == set(EVENT_TYPES)
    assert {vector["claims"]["action"] for vector in VECTORS["tokens"]} == set(Order)


@each("keys")
def test_a_template_gives_its_key(vector):
    assert key_from(vector["template"], load_exact(vector["json"])) == vector["key"]


@each("outputs")
def test_a_result_is_stored_and_read_back(vector):
    assert values.output_of(vector["value"]) == vector["output"]
    assert values.value_of(vector["output"], lambda: None) == vector["value"]


def signed_by(reviewer, vector):
    claims, call = vector["claims"], vector.get("call")
    if call:
        names = ("session_id", "tool", "input", "server", "id")
        subject = [Scope(*map(call.get, names))]
    elif claims["action"] == "reset":
        subject = [FreezeHash(claims["sub"], claims["freeze_hash"])]
    elif claims["action"] == "settle":
        subject = [claims["sub"], claims["call_id"], claims.get("result")]
    else:
        subject = [claims["sub"]]
    return getattr(reviewer, claims["action"])(*subject, note=claims.get("note"))


@each("tokens")
def test_a_reviewer_signs_the_same_token(vector):
    reviewer, claims = Reviewer.load(KEY_FILE), vector["claims"]
    fresh = verify(signed_by(reviewer, vector), [reviewer.public_key])
    then = msgspec.structs.replace(
        fresh, id=claims["jti"], expires=claims["exp"], issued=claims["iat"]
    )
    assert msgspec.to_builtins(then) == claims
    assert sign(then, load_key(KEY_FILE)) == vector["token"]
