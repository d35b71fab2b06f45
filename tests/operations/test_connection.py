import pytest

from handrail.errors import HandrailError
from handrail.kafka.admin import Cluster
from handrail.kafka.connection import Connection, Security, Unreachable
from handrail.kafka.oauth import TokenSource, TokenUnavailable
from handrail.runtime.embedded.redis_server import free_port
from tests.operations.servers import PASSWORD

LOGIN = {"sasl": "PLAIN", "username": "host", "password": PASSWORD}


@pytest.mark.parametrize(
    ("settings", "protocol"),
    [
        ({}, "PLAINTEXT"),
        ({"tls": True}, "SSL"),
        (LOGIN, "SASL_SSL"),
        (LOGIN | {"tls": False}, "SASL_PLAINTEXT"),
    ],
)
def test_a_password_travels_bare_only_on_request(settings, protocol):
    connection = Connection("kafka:9092", security=Security(**settings))
    assert connection.aiokafka_options().get("security_protocol", "PLAINTEXT") == protocol
    assert connection.librdkafka_options().get("security.protocol", "PLAINTEXT") == protocol


def test_variables_are_read_as_people_type_them(monkeypatch):
    typed = {
        "SASL": "plain ",
        "USERNAME": "host",
        "PASSWORD": f"{PASSWORD}\r\n",
        "TLS": "Off",
        "CA_FILE": "",
    }
    for name, value in typed.items():
        monkeypatch.setenv(f"HANDRAIL_KAFKA_{name}", value)
    monkeypatch.setenv("HANDRAIL_PREFIX", "shop")
    connection = Connection.from_environment("a:1, [::1]:2,")
    assert connection.security == Security(**LOGIN, tls=False)
    assert connection.topics.log == "shop.log"
    assert connection.aiokafka_options()["bootstrap_servers"] == ["a:1", "[::1]:2"]
    assert "s3cret" not in repr(connection)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sasl": "GSSAPI"}, "must be one of PLAIN"),
        ({"sasl": "PLAIN", "username": "host"}, "also needs HANDRAIL_KAFKA_PASSWORD"),
        ({"sasl": "OAUTHBEARER"}, "also needs HANDRAIL_KAFKA_TOKEN_PROVIDER"),
        ({"token_provider": "time:time"}, "also needs HANDRAIL_KAFKA_SASL"),
        (LOGIN | {"token_provider": "time:time"}, "needs OAUTHBEARER"),
        ({"sasl": "OAUTHBEARER", "token_provider": "absent:token"}, "must be MODULE:FUNCTION"),
        ({"sasl": "OAUTHBEARER", "token_provider": "time:time"}, "must return the token"),
        ({"key_file": "key.pem"}, "also needs HANDRAIL_KAFKA_CERT_FILE"),
        ({"tls": False, "ca_file": "ca.pem"}, "TLS is turned off"),
        ({"ca_file": "absent.pem"}, "absent.pem, cannot be read"),
    ],
)
def test_half_a_setting_is_refused_with_what_it_lacks(settings, message):
    with pytest.raises(HandrailError, match=message):
        Security(**settings).librdkafka_options()


def test_a_locked_key_is_refused_and_never_prompted_for(certificates):
    security = Security(cert_file=certificates.client, key_file=certificates.locked_key)
    with pytest.raises(HandrailError, match="HANDRAIL_KAFKA_KEY_PASSWORD"):
        security.aiokafka_options()


@pytest.mark.parametrize("brokers", ["", "kafka://ops:hunter2@kafka:9092", "kafka:99999", "a:b"])
def test_malformed_brokers_are_refused_without_being_quoted(brokers):
    with pytest.raises(HandrailError, match="HOST:PORT") as refusal:
        Connection(brokers)
    assert "hunter2" not in str(refusal.value)


def test_a_shut_port_is_worth_trying_again():
    with pytest.raises(Unreachable, match="nothing listens there"):
        Cluster(Connection(f"127.0.0.1:{free_port()}"))


@pytest.mark.parametrize(
    ("given", "extensions"),
    [
        (("abc\n", 4e9), {}),
        (("abc", 4 * 10**12), {}),
        (("abc", 4e9, {"logicalCluster": "lkc-1"}), {"logicalCluster": "lkc-1"}),
    ],
    ids=["read from a file", "in milliseconds", "with extensions"],
)
def test_a_token_is_taken_as_providers_give_it(given, extensions):
    assert TokenSource(lambda: given).fetch() == ("abc", 4e9, extensions)


def test_a_provider_that_fails_is_reported_without_its_words():
    def provider():
        raise ValueError("bad client secret hunter2")

    with pytest.raises(TokenUnavailable, match=r"raised ValueError$"):
        Security(sasl="OAUTHBEARER", token_provider=provider).librdkafka_options()
