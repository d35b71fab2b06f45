"""handrail schemas register."""

import click

from handrail.cli.connection_options import prefix_option, registry_option


@click.group()
def command() -> None:
    """Register the event schemas with a schema registry."""


@command.command()
@registry_option
@prefix_option
def register(schema_registry: str | None, prefix: str) -> None:
    """Register each event's schema as the subject TOPIC-RECORD, and print its ID.

    Safe to repeat. A topic carries several types of event, so producers must name subjects with
    TopicRecordNameStrategy.
    """
    import asyncio
    from contextlib import aclosing

    from handrail.kafka.connection import checked_prefix
    from handrail.kafka.topics import Topics
    from handrail.ledger.schema_registry import SchemaRegistry, subjects

    if not schema_registry:
        raise click.UsageError("Missing option '--schema-registry'.")

    async def register_all() -> None:
        async with aclosing(SchemaRegistry(schema_registry)) as registry:
            for subject, schema in subjects(Topics(checked_prefix(prefix))):
                click.echo(f"{await registry.register(subject, schema):>6}  {subject}")

    asyncio.run(register_all())
