"""The files in deploy/ and docker-compose.yml agree with the product, and with each other."""

import re
from importlib.metadata import version

import click
import yaml

from handrail.cli import main
from handrail.core.policy import Policy
from handrail.kafka.security import Security, variable_for
from tests.operations.servers import DEPLOY

ROOT = DEPLOY.parent
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


def loaded(path):
    return yaml.safe_load((ROOT / path).read_text())


def test_every_variable_is_one_that_a_worker_reads():
    worker = main.get_command(click.Context(main), "worker")
    known = {option.envvar for option in worker.params}
    known |= set(map(variable_for, Security.__struct_fields__))
    files = [ROOT / "docker-compose.yml", ROOT / "docs" / "operations.md", *DEPLOY.rglob("*")]
    text = " ".join(path.read_text() for path in files if path.is_file())
    assert set(re.findall(r"HANDRAIL_[A-Z_]*[A-Z]\b", text)) <= known


def test_the_image_is_given_what_it_copies_and_nothing_else():
    copied = {
        word
        for line in re.findall(r"^COPY ([^-].*) \S+$", DOCKERFILE, re.M)
        for word in line.split()
    }
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in lines
    assert copied == {line[1:] for line in lines if line.startswith("!")}
    assert all((ROOT / path).exists() for path in copied)


def test_compose_opens_ports_only_on_loopback():
    services = loaded("docker-compose.yml")["services"].values()
    ports = [port for service in services for port in service.get("ports", ())]
    assert {port.partition(":")[0] for port in ports} == {"127.0.0.1"}


def test_compose_runs_the_kafka_that_is_tested():
    tested = re.search(r"<kafka.version>(.*)<", (ROOT / "scripts" / "kafka-pom.xml").read_text())
    assert loaded("docker-compose.yml")["services"]["kafka"]["image"] == f"apache/kafka:{tested[1]}"


def test_the_pod_runs_this_release_as_the_images_user_on_the_images_folder():
    pod = loaded("deploy/kubernetes/worker.yaml")["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    assert f"USER {pod['securityContext']['runAsUser']}:" in DOCKERFILE
    assert f"HANDRAIL_DATA_DIR={mounts['data']}\n" in DOCKERFILE
    assert loaded("deploy/kustomization.yaml")["images"][0]["newTag"] == version("handrail")


def test_the_sample_policy_trusts_no_reviewer():
    assert Policy.load(DEPLOY / "policy.toml").tables.reviewers == {}
