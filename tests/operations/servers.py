"""Real servers that want TLS and a login: Apache Kafka with ACLs, and Redis."""

import os
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import jwt
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from handrail.runtime.embedded.process_reaper import ChildProcess
from handrail.runtime.embedded.redis_server import free_port
from scripts.kafka_cluster import KafkaCluster, java, why_unavailable
from tests.stack import BROKERS

DEPLOY = Path(__file__).parents[2] / "deploy"
ROLES = ("host", "reviewer", "worker", "auditor", "archiver")
PASSWORD = "s3cret/@#?"
TOKEN_SECONDS = 8

_LOGIN = "org.apache.kafka.common.security"
_UNSECURED = f"{_LOGIN}.oauthbearer.internals.unsecured"
_UNSIGNED_TOKENS = f"{_UNSECURED}.OAuthBearerUnsecuredValidatorCallbackHandler"


def why_no_kafka():
    if not BROKERS:
        return "these start Apache Kafka, so `make test-kafka` runs them"
    return why_unavailable()


def token_for(user, seconds=3600):
    """An unsigned JWT, which the test broker takes, and its expiry."""
    expiry = int(time.time() + seconds)
    return jwt.encode({"sub": user, "exp": expiry}, None, "none"), expiry


def brief_worker_token():
    return token_for("worker", TOKEN_SECONDS)


class Certificates:
    """An authority, and what it has signed: for 127.0.0.1, and for a client named `worker`."""

    def __init__(self, folder):
        authority = trustme.CA()
        server = authority.issue_cert("127.0.0.1")
        client = authority.issue_cert("worker", common_name="worker")
        locked = serialization.BestAvailableEncryption(PASSWORD.encode())

        def saved(name, content):
            (folder / name).write_bytes(content)
            return str(folder / name)

        def key_of(leaf):
            return serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)

        self.ca = saved("ca.pem", authority.cert_pem.bytes())
        self.stranger = saved("stranger.pem", trustme.CA().cert_pem.bytes())
        self.server = saved("server.pem", server.private_key_and_cert_chain_pem.bytes())
        self.client = saved("client.pem", client.cert_chain_pems[0].bytes())
        self.client_key = saved("client-key.pem", client.private_key_pem.bytes())
        form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
        self.locked_key = saved("locked.pem", key_of(client).private_bytes(*form, locked))
        leaf = x509.load_pem_x509_certificate(server.cert_chain_pems[0].bytes())
        store = pkcs12.serialize_key_and_certificates(b"kafka", key_of(server), leaf, None, locked)
        self.keystore = saved("server.p12", store)


class SecuredKafka(KafkaCluster):
    """One broker with a listener for each protocol. Only the plaintext one may do anything."""

    def __init__(self, certificates):
        users = [f"SCRAM-SHA-{bits}=[name=worker,password={PASSWORD}]" for bits in (256, 512)]
        super().__init__(
            listeners={protocol: protocol for protocol in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")},
            settings=_security_settings(certificates),
            format_options=[word for user in users for word in ("--add-scram", user)],
        )

    def grant_roles(self, prefix):
        """Each role to the user of its name, by the script that ships."""
        program = self.folder / "kafka-acls.sh"
        program.write_text(
            f'#!/bin/sh\nexec {shlex.join(java())} org.apache.kafka.tools.AclCommand "$@"\n'
        )
        program.chmod(0o700)
        variables = os.environ | {"KAFKA_ACLS": str(program), "HANDRAIL_PREFIX": prefix}

        def grant(role):
            options = ["--bootstrap-server", self.address()]
            _run([DEPLOY / "kafka-acls.sh", role, f"User:{role}", *options], env=variables)

        with ThreadPoolExecutor() as threads:
            list(threads.map(grant, ROLES))


def _security_settings(certificates):
    users = " ".join(f'user_{role}="{PASSWORD}"' for role in ROLES)
    logins = {
        "plain": f"{_LOGIN}.plain.PlainLoginModule required {users};",
        "scram-sha-256": f"{_LOGIN}.scram.ScramLoginModule required;",
        "scram-sha-512": f"{_LOGIN}.scram.ScramLoginModule required;",
        "oauthbearer": f"{_LOGIN}.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker";',
    }
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": certificates.keystore,
        "ssl.keystore.password": PASSWORD,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates.ca,
        "ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^.*CN=(\\\\w+).*$/$1/",
        "sasl.enabled.mechanisms": ",".join(logins).upper(),
        # As on hosted clusters, a connection ends when its token does.
        "connections.max.reauth.ms": 3_600_000,
    }
    for listener in ("listener.name.sasl_ssl", "listener.name.sasl_plaintext"):
        settings[f"{listener}.oauthbearer.sasl.server.callback.handler.class"] = _UNSIGNED_TOKENS
        for mechanism, login in logins.items():
            settings[f"{listener}.{mechanism}.sasl.jaas.config"] = login
    return settings


def start_redis(reaper, certificates):
    """The port of a Redis that speaks only TLS, and has the users that deploy/redis.acl gives."""
    digest = sha256(PASSWORD.encode()).hexdigest()
    users = (DEPLOY / "redis.acl").read_text().replace("SHA-256-OF-THE-PASSWORD", digest)
    (reaper.folder / "users.acl").write_text(users)
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", "0", "--tls-port", str(port)]
    command += ["--tls-cert-file", certificates.server, "--tls-key-file", certificates.server]
    command += ["--tls-ca-cert-file", certificates.ca, "--tls-auth-clients", "optional"]
    command += ["--aclfile", f"{reaper.folder}/users.acl", "--dir", str(reaper.folder)]
    _start(reaper, "Redis", command, "Ready to accept connections")
    return port


def _start(reaper, name, command, ready):
    child = ChildProcess(reaper, name, command, is_ready=lambda log: ready in log)
    child.start()
    child.wait_ready()


def _run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
