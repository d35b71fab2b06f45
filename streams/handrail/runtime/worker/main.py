"""One worker process, from its start-up checks to its last commit."""

import asyncio
import gc
import logging
import os
import signal
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

import uvloop

from handrail.analysis.judges import JudgeRunner, judge_for
from handrail.answerers.analysers.pool import AnalyserPool
from handrail.answerers.analysers.protocol import AnalyserLimits
from handrail.answerers.leases.service import Leases
from handrail.core.entries import ENGINE
from handrail.core.policy import Policy
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.ledger.codecs import Format
from handrail.ledger.key_ring import KeyRing
from handrail.ledger.master_keys import MasterKeys
from handrail.ledger.retained import Retained
from handrail.ledger.schema_registry import SchemaResolver
from handrail.runtime.faust_app.app import App
from handrail.runtime.faust_app.writing import Producer
from handrail.runtime.worker import agents, logs, metrics, probes
from handrail.runtime.worker.catch_up import catch_up
from handrail.runtime.worker.guard import LogGuard
from handrail.runtime.worker.halt import halt, or_halt
from handrail.runtime.worker.key_feed import KeyFeed
from handrail.runtime.worker.policies import Policies
from handrail.runtime.worker.routes import Routes
from handrail.runtime.worker.sequencer_agent import SequencerAgent
from handrail.runtime.worker.session_keys import WorkerKeys
from handrail.runtime.worker.startup import claim_folder, wait_for_kafka

log = logging.getLogger(__name__)

SESSION_TIMEOUT_SECONDS = 10
# The embedded broker makes every rebalance last a whole session time-out.
_EMBEDDED_SESSION_TIMEOUT_SECONDS = 4
_STOP_TIMEOUT_SECONDS = 25
_STUCK_SECONDS = 60
# Cached sessions are many objects and no cycles. By default they are walked far too often.
_COLLECTOR_THRESHOLDS = (5_000, 2, 100)


@dataclass(frozen=True, kw_only=True)
class Settings:
    connection: Connection
    policy: Policy
    data_dir: Path
    cache_megabytes: int
    analysers: int
    analyser_seconds: float
    analyser_megabytes: int
    redis: str | None = None
    schema_registry: str | None = None
    judge: str | None = None
    judge_concurrency: int = 4
    decision_format: Format = Format.AVRO
    session_timeout_seconds: float | None = None
    http_host: str = "127.0.0.1"
    http_port: int | None = None


def run(settings: Settings) -> NoReturn:
    """Work until SIGTERM or Ctrl-C. A mistake in the settings raises HandrailError."""
    logs.start()
    judge = judge_for(settings.policy.tables.handoffs.mode, settings.judge)
    runner = judge and JudgeRunner(judge, settings.judge_concurrency)
    uvloop.run(_Worker(settings, runner).run())
    raise AssertionError


class _Worker:
    def __init__(self, settings: Settings, runner: JudgeRunner | None) -> None:
        self._settings = settings
        self._runner = runner
        self._app: App | None = None
        self._stopping = asyncio.Event()

    async def run(self) -> NoReturn:
        settings = self._settings
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        stop = asyncio.create_task(or_halt(self._stop_when_told()))
        folder = claim_folder(settings.data_dir, settings.connection.prefix)
        if settings.http_port is not None:
            probes.serve(settings.http_host, settings.http_port, live=self._live, ready=self._ready)
        try:
            self._app = await self._build(folder)
        except HandrailError:
            raise
        except Exception as error:
            halt(error)
        # What start-up has made lives for good, so the collector need not walk it again.
        gc.freeze()
        gc.set_threshold(*_COLLECTOR_THRESHOLDS)
        await or_halt(self._app.start())
        await stop
        raise AssertionError

    async def _build(self, folder: Path) -> App:
        settings = self._settings
        connection, policy, topics = (
            settings.connection,
            settings.policy,
            settings.connection.topics,
        )
        leases, registry = (
            Leases(settings.redis, connection),
            SchemaResolver(settings.schema_registry),
        )
        masters = MasterKeys.load(connection.master_key_file)
        cluster = await wait_for_kafka(connection, policy)
        producer = Producer(connection.aiokafka_options())
        await producer.kafka.start()
        send = producer.send
        policies = Policies(connection, cluster.partitions)
        await policies.publish(policy, send)
        await leases.start()

        timeout_seconds = settings.session_timeout_seconds or (
            _EMBEDDED_SESSION_TIMEOUT_SECONDS if cluster.embedded else SESSION_TIMEOUT_SECONDS
        )
        app = App(
            topics,
            partitions=cluster.partitions[topics.log],
            # An earlier engine's table may hold entries that never reached the topic.
            folder=folder / f"engine-{ENGINE}",
            embedded=cluster.embedded,
            consumer_options=connection.aiokafka_options()
            | {
                "session_timeout_ms": int(timeout_seconds * 1000),
                "heartbeat_interval_ms": int(timeout_seconds * 100),
                "rebalance_timeout_ms": 30_000,
            },
        )
        app.ledger.read_retained = lambda number: Retained.read(connection, partition=number)
        keys = WorkerKeys(topics.keys, KeyRing(masters), app.ledger)
        key_feed = KeyFeed(connection, keys, embedded=cluster.embedded)
        self._following_keys = asyncio.create_task(or_halt(key_feed.run()))
        routes = Routes(topics, cluster.partitions, policy.digest, settings.decision_format, keys)
        analysers = AnalyserPool(
            settings.analysers,
            AnalyserLimits(settings.analyser_seconds, settings.analyser_megabytes << 20),
        )
        self._analysing = asyncio.create_task(or_halt(analysers.run()))
        guard = LogGuard(
            routes,
            send,
            app.ledger,
            keys,
            cache_bytes=settings.cache_megabytes << 20,
            ask_analyser=lambda request: answerer.ask_analyser(request),
            catch_up=partial(catch_up, connection, app.ledger),
            folder=folder,
        )
        guard_agent = agents.GuardAgent(guard, policies, key_feed)
        answerer: agents.AnswerAgent = agents.AnswerAgent(
            routes,
            send,
            guard,
            keys_loaded=guard_agent.keys_loaded,
            analysers=analysers,
            judge=self._runner,
            leases=leases.answer,
        )
        sequencer = SequencerAgent(routes, send, policy.limits, registry, lambda: guard.congested)
        sequencer.wake = app.add_agent("sequencer", list(topics.inputs), sequencer)
        self._sequencer = sequencer
        guard.wake = app.add_agent("guard", [topics.log], guard_agent)
        answerer.wake = app.add_agent("answerer", [topics.questions], answerer)
        metrics.start_at_zero([*topics.inputs, topics.questions])
        metrics.POLICY_REVISION.set(policy.tables.revision)
        metrics.HOLDS.set_function(lambda: len(answerer.pending.holds))
        metrics.WAITING_SESSIONS.set_function(lambda: len(guard.waiting))
        metrics.LEASES_READY.set_function(lambda: leases.fault is None)
        facts = {"policy": policy.digest, "revision": policy.tables.revision, "data": str(folder)}
        log.info("joining the group", extra={"facts": facts})
        return app

    async def _stop_when_told(self) -> None:
        await self._stopping.wait()
        log.info("stopping")
        try:
            async with asyncio.timeout(_STOP_TIMEOUT_SECONDS):
                if self._app:
                    await self._app.stop()
        except TimeoutError:
            raise HandrailError(f"could not finish within {_STOP_TIMEOUT_SECONDS} s") from None
        log.info("stopped")
        # A judge's thread, or a client still looking for its server, must not delay the exit.
        os._exit(0)

    def _live(self) -> bool:
        return self._app is None or time.monotonic() - self._app.last_tick < _STUCK_SECONDS

    def _ready(self) -> bool:
        app = self._app
        if not app or not app.serving or self._stopping.is_set():
            return False
        return not self._sequencer.waits_for_registry
