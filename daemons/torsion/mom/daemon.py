"""pbs_mom's I/O: it feeds events to the core and carries out the effects."""

import asyncio
import os
import resource
import signal
import subprocess
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from torsion.bus.channels.daemon import mom_channel
from torsion.bus.connection import RedisUnavailable
from torsion.formats.reasons import sentence
from torsion.model.cluster.node import Hardware
from torsion.model.errors import Code
from torsion.model.job.ids import RunId
from torsion.model.job.run import EndKind, ExitStatus, Obit
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom import events
from torsion.mom.events import Effect, Event
from torsion.mom.fork_client import ForkClient, is_system_service
from torsion.mom.launch.launch_spec import launch_spec_of
from torsion.mom.node import hardware
from torsion.mom.node.diagnosis import answer_on_node, diagnose
from torsion.mom.node.health import Health
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.node.trials import Trials
from torsion.mom.report_batcher import ReportBatcher
from torsion.mom.spool import Spool
from torsion.mom.state_machine import MomState, PartPhase
from torsion.mom.supervisor.processes.children import describe, system_error
from torsion.mom.supervisor_client import SupervisorClient, evict
from torsion.protocol.client.node_queries import Diagnose, Diagnosis, Peeked, RunLocation
from torsion.protocol.client.replies import Refusal
from torsion.protocol.mom import (
    Heartbeat,
    MomQuery,
    MomReply,
    PartReport,
    StartRun,
    until_next_heartbeat,
)
from torsion.protocol.supervisor import LogMessage, PartStatus, PeekReply, SupervisorMessage
from torsion.runtime.daemon import notify_ready
from torsion.runtime.logs import Log
from torsion.runtime.settings import Misconfigured, Settings
from torsion.runtime.tasks import first_to_end

_FAREWELL_SECONDS = 2.0


class Mom:
    def __init__(self, settings: Settings, log: Log) -> None:
        home = os.path.abspath(settings.home)
        self._settings = settings
        self._log = log
        self._line = mom_channel(settings, log)
        self._outbox = ReportBatcher(self._line.post)
        self._spool = Spool(home)
        self._hardware = Hardware()  # until the first check
        self._health = Health(NodeConfig(settings.host, home), self._spool)
        self._node = MomState(self._spool.epoch())
        self._forks = ForkClient(settings.host, home)
        self._trials = Trials(self._spool, self._forks, log.system)
        self._supervisors = SupervisorClient(home, self._forks, self._on_news, self._handle)
        self._events: deque[Event] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._began = time.monotonic()
        self._warnings: tuple[str, ...] = ()

    async def serve(self) -> None:
        try:
            self._forks.ensure()
            runs = self._spool.runs()
        except OSError as error:
            raise Misconfigured(
                f"cannot take charge of {self._spool.home}: {describe(error)}"
            ) from None
        # Each part takes a descriptor. The fork server, and so the jobs, keep the usual limit.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._log.system(f"jobs are contained by {self._forks.containment}")
        for run in runs:
            self._handle(events.RecordFound(run))
            self._supervisors.adopt(run)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._handle, events.Tick())
        self._in_background(answer_on_node(self._spool.home, self._log, self._answer_root))
        notify_ready()
        line = asyncio.create_task(
            self._line.run(self._handle, lambda: self._handle(events.Connected()))
        )
        try:
            await first_to_end(asyncio.shield(line), self._tick())
        finally:
            await self._leave()
            line.cancel()
            self._forks.stop()

    async def _tick(self) -> None:
        while True:
            self._handle(events.Tick())
            await asyncio.sleep(until_next_heartbeat(time.time()))

    async def _leave(self) -> None:
        if is_system_service() and _system_is_stopping():
            # Left to run, jobs would fail as their mounts went, and be taken for finished.
            await asyncio.to_thread(evict, Path(self._spool.home))
        if self._node.verdict:
            with suppress(RedisUnavailable, TimeoutError):
                async with asyncio.timeout(_FAREWELL_SECONDS):
                    await self._line.send(self._heartbeat(leaving=True))

    def _handle(self, event: Event) -> None:
        """An effect may cause an event, which waits until the effects before it are done."""
        self._events.append(event)
        if len(self._events) > 1:
            return
        try:
            while self._events:
                for effect in self._node.handle(self._events[0], time.monotonic()):
                    self._carry_out(effect)
                self._events.popleft()
        finally:
            self._events.clear()

    def _carry_out(self, effect: Effect) -> None:
        match effect:
            case events.Send():
                self._outbox.send(effect)
            case events.Spawn(start):
                self._spawn(start)
            case events.WriteLog(subject, text, reason):
                text = f"{text}: {sentence(reason)}" if reason else text
                self._log.job(subject, text) if subject else self._log.system(text)
            case events.DiscardRecord(run):
                self._spool.discard(run, reusable=not self._supervisors.follows(run))
                self._supervisors.drop(run)
            case events.TellSupervisor(run, command):
                self._supervisors.tell(run, command)
            case events.SendHeartbeat():
                self._in_background(self._beat(self._heartbeat()))
            case events.CheckHealth():
                self._in_background(self._check(effect))
            case events.RecoverPart(run):
                self._supervisors.sweep(run)
            case events.KeepEpoch(epoch):
                self._spool.keep_epoch(epoch)
            case events.AnswerQuery(ask):
                self._explain(ask)

    def _spawn(self, start: StartRun) -> None:
        try:
            self._spool.lend_spare(start.launch.run.id)
            self._supervisors.spawn(launch_spec_of(self._health.site, start))
        except Exception as error:  # whatever is wrong with one job must not stop the daemon
            obit = Obit(EndKind.UNFIT, ExitStatus.START_FAILED, system_error(error))
            report = PartReport(start.launch.run.id, start.spool, obit=obit)
            self._handle(
                events.SupervisorReported(
                    PartStatus(report, start.launch.job_id, system_error=True)
                )
            )

    def _on_news(self, run: RunId, news: SupervisorMessage) -> None:
        match news:
            case PartStatus():
                self._handle(events.SupervisorReported(news))
            case PeekReply(ticket, Peeked() as peeked):
                self._line.post(MomReply(ticket, peeked))
            case PeekReply(ticket, None, Reason() as reason):
                self._line.post(MomReply(ticket, Refusal(Code.UNAVAILABLE, sentence(reason))))
            case LogMessage(text):
                part = self._node.parts.get(run)
                self._log.job(part.job_id if part else str(run), text)

    async def _check(self, check: events.CheckHealth) -> None:
        live = [run for run, part in self._node.parts.items() if part.phase is PartPhase.SUPERVISED]
        try:
            self._forks.ensure()
            verdict = await self._health.check(check, live)
            self._detect_hardware()
            if not (verdict.fault or verdict.hogs):
                sound = not self._trials.fault
                await self._trials.check(self._health.site, check.trial)
                if sound and self._trials.fault:  # a job may have filled the disk meanwhile
                    verdict = await self._health.check(events.CheckHealth(), live)
            fault = verdict.fault or (None if verdict.hogs else self._trials.fault)
            verdict = replace(verdict, fault=fault, recoveries=self._trials.recoveries)
        except (OSError, RuntimeError) as error:  # no process or thread could be started
            fault = because(ReasonKind.NO_SUPERVISORS, error=describe(error))
            verdict = events.HealthChecked(fault, spool=self._node.spool)
        if self._warnings != (warnings := self._health.site.config.warnings):
            self._warnings = warnings
            for warning in warnings:
                self._log.error(warning)
        self._handle(verdict)

    def _detect_hardware(self) -> None:
        """At each check, since a GPU's driver may load late and a card may drop out."""
        gpus, site = hardware.find_gpus(), self._health.site
        self._health.site = replace(site, gpu_variables=hardware.gpu_variables(gpus))
        before = self._hardware
        self._hardware = hardware.detect(gpus, self._forks.memory, site.config)
        if before.cores and self._hardware != before:
            self._carry_out(events.SendHeartbeat())

    async def _beat(self, heartbeat: Heartbeat) -> None:
        with suppress(RedisUnavailable):
            if await self._line.send(heartbeat):
                self._handle(events.HeartbeatDelivered())

    def _heartbeat(self, leaving: bool = False) -> Heartbeat:
        node = self._node
        status = self._health.site.config.resources | hardware.status(self._hardware)
        status["containment"] = self._forks.containment
        if self._health.message:
            status["message"] = str(self._health.message.figures.get("error", "ERROR"))
        reports = node.reports()
        return Heartbeat(
            node.spool, time.time(), self._hardware, reports, node.fault, status, leaving
        )

    def _explain(self, ask: MomQuery) -> None:
        site = self._health.site
        if not isinstance(ask.question, Diagnose):
            where = RunLocation(site.host, site.home, str(ask.run), bool(site.config.local_nodes))
            self._line.post(MomReply(ask.ticket, where))
            return
        self._line.post(MomReply(ask.ticket, Diagnosis(self._diagnosis(ask.question.level))))

    def _answer_root(self, question: Diagnose) -> Diagnosis:
        if question.recheck:
            self._handle(events.Recheck())
        return Diagnosis(self._diagnosis(question.level), self._heartbeat().status)

    def _diagnosis(self, level: int) -> tuple[str, ...]:
        settings, redis = self._settings, self._settings.redis
        link = self._line.trouble or f"Redis at {redis.address}:{redis.port}"
        facts = {
            "Server[0]": f"{settings.server_name} ({link})",
            "MOM active": f"{time.monotonic() - self._began:.0f} seconds",
            "Containment": self._forks.containment,
        }
        return tuple(diagnose(self._health.site, self._node, self._hardware, facts, level))

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _system_is_stopping() -> bool:
    with suppress(OSError, subprocess.TimeoutExpired):
        asked = subprocess.run(["systemctl", "is-system-running"], capture_output=True, timeout=5)
        return asked.stdout.strip() == b"stopping"
    return False
