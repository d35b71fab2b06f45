"""`make chaos`: break real workers, then check the guarantees from the topics alone."""

import sys

import click

from tests.chaos import live
from tests.chaos.safeguards import REMOVALS


@click.command(help=__doc__)
@click.option(
    "--brokers",
    envvar="HANDRAIL_TEST_BROKERS",
    show_envvar=True,
    help="A Kafka that may be given topics. Without it, the embedded broker.",
)
@click.option(
    "--crash-broker",
    envvar="HANDRAIL_TEST_CRASH_BROKER",
    show_envvar=True,
    metavar="COMMAND",
    help="A shell command that kills that Kafka and starts it again.",
)
@click.option("--short", is_flag=True, help="One or two of each fault, for CI.")
@click.option(
    "--seed", default=1, show_default=True, help="Sets the traffic and the faults' order."
)
@click.option("--rate", default=8.0, show_default=True, help="Sessions begun each second.")
@click.option("--without", type=click.Choice(list(REMOVALS)), help="Take out one safeguard.")
def main(brokers, crash_broker, short, seed, rate, without):
    if crash_broker and not brokers:
        raise click.UsageError("--crash-broker needs --brokers")
    if brokers and not crash_broker:
        print("No --crash-broker was given, so the broker will not be crashed.")
    faults, counts = live.run(
        brokers,
        live.SHORT if short else live.FULL,
        seed=seed,
        stories_a_second=rate,
        crash_broker=crash_broker,
        without=without,
    )
    print(*(f"{total:>9,}  {name}" for name, total in sorted(counts.items())), sep="\n")
    print(*faults[:20], f"{len(faults):,} faults found with seed {seed}", sep="\n")
    sys.exit(bool(faults))


main()
