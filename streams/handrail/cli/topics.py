"""handrail topics create."""

from typing import TYPE_CHECKING

import click

from handrail.cli.connection_options import connection_options
from handrail.cli.policy_options import policy_option

if TYPE_CHECKING:
    from handrail.core.policy import Policy
    from handrail.kafka.connection import Connection


@click.group()
def command() -> None:
    """Create the Kafka topics."""


@command.command()
@connection_options(required=True)
@click.option(
    "--partitions",
    type=click.IntRange(1, 10_000),
    help="The most workers that can share the load. It can never be changed.  [default: 12]",
)
@click.option(
    "--replicas",
    type=click.IntRange(1, 32_767),
    help="Copies of each record.  [default: 3, or 1 if the cluster has one broker]",
)
@policy_option
def create(
    connection: "Connection", partitions: int | None, replicas: int | None, policy: "Policy"
) -> None:
    """Create the topics that are missing, with the settings that a worker needs.

    Safe to repeat. A topic that exists is never changed; if a worker could not run on it, this says
    how to mend it. The largest record follows from the limits in --policy: by default, 8 MiB.
    """
    from handrail.kafka.admin import Cluster
    from handrail.kafka.topic_settings import risks

    cluster = Cluster(connection)
    created = cluster.create(partitions, replicas, policy)
    found = cluster.describe()
    for name, topic in found.items():
        state = "created" if name in created else "exists"
        click.echo(f"{state:<8}{name}  (partitions {topic.partitions}, replicas {topic.replicas})")
    cluster.check(policy, found)
    for risk in risks(connection.topics, found):
        click.echo(f"warning: {risk}", err=True)
