"""Real servers that want TLS and a login: Apache Kafka with ACLs, and Redis."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import trustme
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from handrail.runtime.embedded.process_reaper import ChildProcess
from handrail.runtime.embedded.redis_server import free_port

DEPLOY = Path(__file__).parents[2] / "deploy"
ROLES = ("host", "reviewer", "worker", "auditor")
PASSWORD = "s3cret/@#?"

_TOOL = DEPLOY.parent.parent / "shared" / "tools" / "kafka"
_JARS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "handrail-test-kafka"
_JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
_CLASSES = ["-cp", f"{_JARS}/front/*:{_JARS}/libs/*"]
_LOGIN = "org.apache.kafka.common.security"


def why_no_kafka():
    if not _TOOL.exists() or not shutil.which("java"):
        return "Apache Kafka needs Java and ../shared/tools/kafka"
    if not (_JARS / "ready").exists():
        return "Apache Kafka is not unpacked; `../shared/tools/kafka start DIR` does that"
    return None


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


class Kafka:
    """One broker with a listener for each protocol. Only the plaintext one may do anything."""

    def __init__(self, reaper, certificates):
        self._folder = folder = reaper.folder
        protocols = ("PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT")
        self.at = {protocol: f"127.0.0.1:{free_port()}" for protocol in protocols}
        self._zookeeper = f"127.0.0.1:{free_port()}"
        (folder / "zookeeper.cfg").write_text(
            f"dataDir={folder}/zookeeper\nclientPortAddress=127.0.0.1\nforceSync=no\n"
            f"clientPort={self._zookeeper.partition(':')[2]}\n"
        )
        zookeeper = [*_JAVA, "-Dzookeeper.jmx.log4j.disable=true", "-cp", f"{_JARS}/libs/*"]
        zookeeper += ["org.apache.zookeeper.server.ZooKeeperServerMain", f"{folder}/zookeeper.cfg"]
        _start(reaper, "ZooKeeper", zookeeper, "binding to port")
        trust = ["-keystore", f"{folder}/trust.p12", "-storepass", PASSWORD, "-noprompt"]
        _run(["keytool", "-importcert", "-file", certificates.ca, *trust])
        self._add_scram_user()
        settings = self._settings(certificates)
        (folder / "kafka.cfg").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        broker = [*_JAVA, *_CLASSES, "kafka.Kafka", f"{folder}/kafka.cfg"]
        _start(reaper, "Kafka", broker, "KafkaServer id=1] started")

    def grant_roles(self, prefix):
        """Each role to the user of its name, by the script that ships."""
        program = self._folder / "kafka-acls.sh"
        words = " ".join(f"'{word}'" for word in (*_JAVA, *_CLASSES, "kafka.admin.AclCommand"))
        program.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        program.chmod(0o700)
        variables = os.environ | {"KAFKA_ACLS": str(program), "HANDRAIL_PREFIX": prefix}

        def grant(role):
            options = ["--bootstrap-server", self.at["PLAINTEXT"]]
            _run([DEPLOY / "kafka-acls.sh", role, f"User:{role}", *options], env=variables)

        with ThreadPoolExecutor() as threads:
            list(threads.map(grant, ROLES))

    def _add_scram_user(self):
        secrets = ",".join(f"SCRAM-SHA-{bits}=[password={PASSWORD}]" for bits in (256, 512))
        change = ["--alter", "--entity-type", "users", "--entity-name", "worker"]
        tool = [*_JAVA, *_CLASSES, "kafka.admin.ConfigCommand", "--zookeeper", self._zookeeper]
        _run([*tool, *change, "--add-config", secrets])

    def _settings(self, certificates):
        users = " ".join(f'user_{role}="{PASSWORD}"' for role in ROLES)
        logins = {
            "plain": f"{_LOGIN}.plain.PlainLoginModule required {users};",
            "scram-sha-256": f"{_LOGIN}.scram.ScramLoginModule required;",
            "scram-sha-512": f"{_LOGIN}.scram.ScramLoginModule required;",
        }
        return {
            "broker.id": 1,
            "listeners": ",".join(f"{protocol}://{at}" for protocol, at in self.at.items()),
            "log.dirs": self._folder / "data",
            "log.cleaner.enable": "false",
            "zookeeper.connect": self._zookeeper,
            "zookeeper.session.timeout.ms": 60_000,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "auto.create.topics.enable": "false",
            "authorizer.class.name": "kafka.security.auth.SimpleAclAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": certificates.keystore,
            "ssl.keystore.password": PASSWORD,
            "ssl.truststore.location": self._folder / "trust.p12",
            "ssl.truststore.password": PASSWORD,
            "ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^.*CN=(\\\\w+).*$/$1/",
            "sasl.enabled.mechanisms": ",".join(logins).upper(),
        } | {
            f"listener.name.{listener}.{mechanism}.sasl.jaas.config": login
            for listener in ("sasl_ssl", "sasl_plaintext")
            for mechanism, login in logins.items()
        }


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
