"""`make chaos`: break real workers, Kafka and Redis, then check the guarantees from the topics.

It starts three Apache Kafka 4 brokers, which need Java 17 and Maven.
"""

import sys

import click

from tests.chaos import live
from tests.chaos.safeguards import REMOVALS


@click.command(help=__doc__)
@click.option("--short", is_flag=True, help="A few of each kind of fault, for CI.")
@click.option(
    "--seed", default=1, show_default=True, help="Sets the traffic and the faults' order."
)
@click.option("--rate", default=4.0, show_default=True, help="Sessions begun each second.")
@click.option("--brokers", help="Use this Kafka, and give it topics but no faults.")
@click.option("--embedded", is_flag=True, help="Use the embedded broker, and give it no faults.")
@click.option("--without", type=click.Choice(list(REMOVALS)), help="Take out one safeguard.")
def main(short, seed, rate, **options):
    run = live.LiveRun(seed)
    run.run(live.SHORT if short else live.FULL, stories_a_second=rate, **options)
    for name, total in (*sorted(run.counts.items()), *sorted(run.injected.items())):
        print(f"{total:>9,}  {name}")
    for name, seconds in run.longest_wait_seconds.items():
        print(f"longest wait for a decision {name}: {seconds:.1f} s")
    for violation in run.violations[:20]:
        print(violation)
    print(f"{run.injected.total()} faults, {len(run.violations):,} violations, seed {seed}")
    sys.exit(bool(run.violations))


main()
