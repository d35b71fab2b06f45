"""Each part of `make bench`. Both sides of a ratio are measured within one part."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import in_process as toolkit
from benchmarks.worker import latency as latencies
from benchmarks.worker import long_session as long_sessions
from benchmarks.worker import rig as rigs
from benchmarks.worker import workload
from handrail import Guard
from handrail.kafka.reading import TopicReader

SESSIONS_A_ROUND = 1_500
LATENCY_SECONDS = 20
NEIGHBOUR_SECONDS = 12
FEW_SESSIONS, MANY_SESSIONS = 20_000, 200_000
_SESSIONS_A_WAVE = 10_000
_MEGABYTE = 2**20


def throughput(tables, brokers):
    def cost(rig, kinds):
        return rig.median_cost("".join(kinds), kinds, SESSIONS_A_ROUND)

    with rigs.baseline(brokers, "stock_faust") as rig:
        faust = cost(rig, workload.AGENT_RUN)
    with rigs.baseline(brokers, "same_hops") as rig:
        limit = cost(rig, workload.AGENT_RUN)
    with rigs.workers(brokers) as (rig, _):
        ours = cost(rig, workload.AGENT_RUN)
        permanent, expiring = _bytes_an_event(rig)
        calls, handoffs = cost(rig, workload.CALLS), cost(rig, workload.HANDOFFS)
        resident = rigs.resident_bytes(rig.children[0])
    for measure, one, other, goal in (
        ("Events a second, against stock Faust", ours, faust, 1.0),
        ("The same, with no handoffs", calls, faust, None),
        ("The same, with three handoffs in four events", handoffs, faust, None),
        ("Events a second, against plain aiokafka doing our hops", ours, limit, None),
    ):
        ratio = one.events_a_second / other.events_a_second
        tables.compare(measure, one, other, ratio, at_least=goal)
    tables.report("Memory with the cache full of checked handoffs", _megabytes(resident))
    tables.report(
        "Bytes in Kafka for each event",
        f"{permanent:,.0f} kept for ever, and {expiring:,.0f} for 7 days",
    )


def _bytes_an_event(rig):
    def size_bytes(topic):
        with TopicReader(rig.connection, topic) as reader:
            return sum(len(record.key or b"") + len(record.value) for record in reader.read())

    topics, events = rig.connection.topics, rig.decisions()
    groups = [(topics.log, topics.ledger), (*topics.inputs, topics.questions, topics.decisions)]
    return [sum(map(size_bytes, group)) / events for group in groups]


def latency(tables, brokers):
    with rigs.baseline(brokers, "two_hops") as rig:
        bare = latencies.measure(rig, "bare", LATENCY_SECONDS)
    with rigs.workers(brokers) as (rig, _):
        ours = latencies.measure(rig, "ours", LATENCY_SECONDS)
    for name, one, other, goal in zip(("Median", "p99"), ours[:2], bare[:2], (2, 3), strict=True):
        measure = f"{name} from event to decision, against two bare hops"
        tables.compare(measure, f"{one:.1f} ms", f"{other:.1f} ms", one / other, at_most=goal)


def neighbours(tables, brokers):
    def beside(what, story, pause_seconds, policy="", **options):
        with rigs.workers(brokers, policy, **options) as (rig, stack):
            with latencies.neighbour(rig, story, pause_seconds):
                small = latencies.measure(rig, "small", NEIGHBOUR_SECONDS)
            kept = len(_lines(stack.workers[0], "ready")) == 1
        tables.report(
            f"Small sessions, beside {what}",
            f"{small}; partitions {'kept' if kept else '**lost**'}",
        )

    beside("a source and a handoff at the size limit every 5 s", latencies.largest_texts(), 5)
    beside(
        f"a handoff every 3 s that keeps the judge {latencies.SLOW_JUDGE_SECONDS} s",
        latencies.slow_story,
        3,
        '[handoffs]\nmode = "hybrid"',
        worker_args=["--judge", "python:benchmarks.worker.latency:judge"],
    )


def large_results(tables, brokers):
    def decide(guard, events):
        began = time.monotonic()
        verdict = [guard.submit(event) for event in events][-1].verdict
        return f"{verdict} after {time.monotonic() - began:.1f} s"

    with (
        rigs.workers(brokers) as (rig, stack),
        Guard(brokers=brokers, prefix=rig.connection.prefix) as guard,
        ThreadPoolExecutor(1) as host,
    ):
        nine = workload.table_session("nine", 9)
        with rigs.peak_memory(stack.workers[0]) as samples:
            verdict = host.submit(lambda: time.sleep(2) or decide(guard, nine))
            small = latencies.measure(rig, "small", NEIGHBOUR_SECONDS)
            outcome = verdict.result()
        tables.report(
            "A handoff on nine CSV results of 490,000 characters",
            f"{outcome}; at most {_megabytes(max(samples))}; small sessions beside it: {small}",
        )
        with rigs.peak_memory(stack.workers[0]) as samples:
            for number in range(40):
                closing = {"type": "close", "session_id": f"one-{number}", "id": "end"}
                decide(guard, [*workload.table_session(f"one-{number}", 1), closing])
        tables.report(
            "Then 40 closed sessions with one such result each",
            f"at most {_megabytes(max(samples))}",
        )


def memory(tables, brokers):
    with rigs.workers(brokers) as (rig, stack):
        worker, resident = stack.workers[0], {}
        for done in range(_SESSIONS_A_WAVE, MANY_SESSIONS + 1, _SESSIONS_A_WAVE):
            rig.cost(workload.short_sessions(f"m{done}", _SESSIONS_A_WAVE))
            resident[done] = rigs.resident_bytes(worker)
        few, many = resident[FEW_SESSIONS], resident[MANY_SESSIONS]
        measure = f"Memory at {MANY_SESSIONS:,} sessions, against {FEW_SESSIONS:,}"
        tables.compare(measure, _megabytes(many), _megabytes(few), many / few, at_most=1.25)
        worker.stop()
        shutil.rmtree(stack.data_dir(worker))
        worker.start()
        worker.wait_ready()
        (ready,) = _lines(worker, "ready")
    tables.report(
        "Recovery with no data folder",
        f"{ready['seconds'] / ready['restored'] * 1e6:.0f} s for each million entries "
        f"({ready['restored']:,} in {ready['seconds']:.1f} s)",
    )


def two_workers(tables, brokers):
    with rigs.workers(brokers, workers=2) as (rig, stack):
        before = [rigs.cpu_seconds(worker) for worker in stack.workers]
        cost = rig.median_cost("two", workload.AGENT_RUN, SESSIONS_A_ROUND)
        spent = [rigs.cpu_seconds(w) - was for w, was in zip(stack.workers, before, strict=True)]
        shares = " and ".join(f"{each / sum(spent):.0%}" for each in spent)
        tables.report("Two workers", f"{cost}, divided {shares}")
        began = time.monotonic()
        stack.workers[0].kill()
        rig.drain([events[0] for events in workload.sessions("after", 200, ["source"])])
        tables.report(
            "From kill -9 of one to decisions on every partition",
            f"{time.monotonic() - began:.1f} s",
        )


def long_session(tables, _):
    early, late = long_sessions.microseconds_at((100, 1_000))
    measure = "CPU at a session's 1,000th entry, against its 100th"
    tables.compare(measure, f"{late:,.0f} µs", f"{early:,.0f} µs", late / early, at_most=1.5)


def in_process(tables, toolkit_python):
    found = toolkit.measure(toolkit_python)
    ours, theirs = (f"{found[side]:.1f} µs" for side in ("handrail_us", "toolkit_us"))
    measure = "An in-process tool decision, against agent-governance-toolkit"
    tables.compare(measure, ours, theirs, found["ratio"], at_most=1.0)


def _megabytes(size_bytes):
    return f"{size_bytes / _MEGABYTE:,.0f} MB"


def _lines(worker, message):
    lines = map(json.loads, worker.log.splitlines())
    return [line for line in lines if line["message"] == message]


PARTS = {
    part.__name__: part
    for part in (
        throughput,
        latency,
        neighbours,
        large_results,
        memory,
        two_workers,
        long_session,
        in_process,
    )
}
NEED_NO_KAFKA = ("long_session", "in_process")
