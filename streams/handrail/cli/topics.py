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
    help="Copies of each record.  [default: 3, or as many as there are brokers]",
)
@policy_option
def create(
    connection: "Connection", partitions: int | None, replicas: int | None, policy: "Policy"
) -> None:
    """Create the topics that are missing, with the settings that a worker needs.

    Safe to repeat. A topic that exists is never changed; if a worker could not run on it, this says
    how to mend it. Records may be 16 MiB, or larger if the limits in --policy need it.
    """
    from handrail.kafka.admin import Cluster

    cluster = Cluster(connection)
    created = cluster.create(partitions, replicas, policy)
    for name, topic in cluster.describe().items():
        state = "created" if name in created else "exists"
        click.echo(f"{state:<8}{name}  (partitions {topic.partitions}, replicas {topic.replicas})")
    cluster.check(policy)
