"""pbs_mom's I/O: it feeds events to the state machine and carries out the effects."""

import asyncio
import os
import resource
import signal
import subprocess
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from torsion.bus.channels.daemon import mom_channel
from torsion.bus.connection import RedisUnavailable
from torsion.formats.reasons import sentence, words
from torsion.model.cluster.node import Hardware
from torsion.model.errors import Code
from torsion.model.job.ids import RunId
from torsion.model.job.run import EndKind, ExitStatus, Obit
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom import events
from torsion.mom.events import Effect, Event
from torsion.mom.fork_client import ForkClient, is_system_service
from torsion.mom.gpus.survey import GpuSurvey
from torsion.mom.launch.gpus import why_out
from torsion.mom.launch.series_spec import launch_spec_with_series
from torsion.mom.node import hardware
from torsion.mom.node.diagnosis import answer_on_node, diagnose
from torsion.mom.node.health import HealthChecker
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.node.trial_job import TrialJobRunner
from torsion.mom.report_batcher import ReportBatcher
from torsion.mom.spool import Spool
from torsion.mom.state_machine import MomState
from torsion.mom.supervisor.processes.children import describe, system_error
from torsion.mom.supervisor_client import SupervisorClient, evict
from torsion.mom.tracked_part import PartPhase
from torsion.mom.user_files.readers import FileReaders
from torsion.protocol.capabilities import OWN_CAPABILITIES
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

_LAST_HEARTBEAT_SECONDS = 2.0


class Mom:
    def __init__(self, settings: Settings, log: Log) -> None:
        home = os.path.abspath(settings.home)
        self._settings = settings
        self._log = log
        self._channel = mom_channel(settings, log)
        self._batcher = ReportBatcher(self._channel.post)
        self._spool = Spool(home)
        self._hardware = Hardware()  # The first health check fills this in.
        self._health = HealthChecker(NodeConfig(settings.host, home), self._spool)
        self._gpus = GpuSurvey(home)
        self._state = MomState(self._spool.epoch())
        self._fork_client = ForkClient(settings.host, home)
        self._readers = FileReaders(self._fork_client, self._channel.post)
        self._trial_jobs = TrialJobRunner(self._spool, self._fork_client, log.system)
        self._supervisors = SupervisorClient(
            home, self._fork_client, self._on_message, self._handle
        )
        self._events: deque[Event] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._began = time.monotonic()
        self._warnings: tuple[str, ...] = ()

    async def serve(self) -> None:
        try:
            self._fork_client.ensure()
            runs = self._spool.runs()
        except ChildProcessError as error:  # It may have been killed, so systemd should try again.
            self._log.error(str(error))
            raise SystemExit(f"pbs_mom: {error}") from None
        except OSError as error:
            raise Misconfigured(
                f"cannot take charge of {self._spool.home}: {describe(error)}"
            ) from None
        # Each part takes a descriptor here. The fork server has already started, so it and the jobs
        # keep the usual limit.
        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        self._log.system(f"jobs are contained by {self._fork_client.containment}")
        for run in runs:
            self._handle(events.RecordFound(run, self._supervisors.ended_members(run)))
            self._supervisors.adopt(run)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._handle, events.Tick())
        self._in_background(answer_on_node(self._spool.home, self._log, self._answer_local_momctl))
        notify_ready()
        channel = asyncio.create_task(
            self._channel.run(self._handle, lambda: self._handle(events.Connected()))
        )
        try:
            await first_to_end(asyncio.shield(channel), self._tick())
        finally:
            await self._shut_down()
            channel.cancel()
            self._fork_client.stop()

    async def _tick(self) -> None:
        while True:
            self._handle(events.Tick())
            await asyncio.sleep(until_next_heartbeat(time.time()))

    async def _shut_down(self) -> None:
        if is_system_service() and _system_is_stopping():
            # If jobs were left to run, they would fail as their mounts went and would be reported
            # as finished instead of being requeued.
            await asyncio.to_thread(evict, Path(self._spool.home))
        if self._state.health:
            with suppress(RedisUnavailable, TimeoutError):
                async with asyncio.timeout(_LAST_HEARTBEAT_SECONDS):
                    await self._channel.send(self._heartbeat(leaving=True))

    def _handle(self, event: Event) -> None:
        """An effect may cause an event, which waits until the effects before it are done."""
        self._events.append(event)
        if len(self._events) > 1:
            return
        try:
            while self._events:
                for effect in self._state.handle(self._events[0], time.monotonic()):
                    self._apply(effect)
                self._events.popleft()
        finally:
            self._events.clear()

    def _apply(self, effect: Effect) -> None:
        match effect:
            case events.Send():
                self._batcher.send(effect)
            case events.Spawn(start):
                self._spawn(start)
            case events.WriteLog(subject, text, reason):
                text = f"{text}: {sentence(reason)}" if reason else text
                self._log.job(subject, text) if subject else self._log.system(text)
            case events.DiscardRecord(run):
                self._spool.discard(run)
                self._supervisors.drop(run)
            case events.SendToSupervisor(run, command):
                self._supervisors.send(run, command)
            case events.SendHeartbeat():
                self._in_background(self._send_heartbeat(self._heartbeat()))
            case events.CheckHealth():
                self._in_background(self._check(effect))
            case events.RecoverPart(run):
                self._supervisors.recover(run)
            case events.KeepEpoch(epoch):
                self._spool.save_epoch(epoch)
            case events.AnswerQuery(query):
                self._answer_query(query)
            case events.AnswerFileQuery(file_query):
                self._in_background(self._readers.answer(self._health.node, file_query))

    def _spawn(self, start: StartRun) -> None:
        part = start.launch.run.part_on(self._settings.host)
        if part and (reason := why_out(self._health.node, part.gpus)):
            obit = Obit(EndKind.NODE_FAULT, ExitStatus.START_FAILED, reason)
            report = PartReport(start.launch.run.id, start.spool, obit=obit)
            self._handle(events.SupervisorReported(PartStatus(report, start.launch.job_id)))
            return
        try:
            spec = launch_spec_with_series(self._health.node, start, time.monotonic())
            self._supervisors.spawn(spec)
        except Exception as error:  # A fault in one job must not stop pbs_mom.
            obit = Obit(EndKind.CANNOT_START, ExitStatus.START_FAILED, system_error(error))
            report = PartReport(start.launch.run.id, start.spool, obit=obit)
            self._handle(
                events.SupervisorReported(
                    PartStatus(report, start.launch.job_id, system_error=True)
                )
            )

    def _on_message(self, run: RunId, message: SupervisorMessage) -> None:
        match message:
            case PartStatus():
                self._handle(events.SupervisorReported(message))
            case PeekReply(ticket, Peeked() as peeked):
                self._channel.post(MomReply(ticket, peeked))
            case PeekReply(ticket, None, Reason() as reason):
                self._channel.post(MomReply(ticket, Refusal(Code.UNAVAILABLE, sentence(reason))))
            case LogMessage(text):
                part = self._state.parts.get(run)
                self._log.job(part.job_id if part else str(run), text)

    async def _check(self, check: events.CheckHealth) -> None:
        runs = [
            run for run, part in self._state.parts.items() if part.phase is PartPhase.SUPERVISED
        ]
        try:
            self._fork_client.ensure()
            result = await self._health.check(check, runs)
            await self._detect_hardware()
            if not (result.fault or result.disk_fillers):
                was_passing = not self._trial_jobs.fault
                await self._trial_jobs.check(self._health.node, check.trial)
                if was_passing and self._trial_jobs.fault:
                    # A job may have filled the disk meanwhile, which is not the fault of the node.
                    result = await self._health.check(events.CheckHealth(), runs)
            fault = result.fault or (None if result.disk_fillers else self._trial_jobs.fault)
            result = replace(result, fault=fault, recoveries=self._trial_jobs.recoveries)
        except (OSError, RuntimeError) as error:  # No process or thread could be started.
            fault = because(ReasonKind.NO_SUPERVISORS, error=describe(error))
            result = events.HealthChecked(fault, spool=self._state.spool)
        if self._warnings != (warnings := self._health.node.config.warnings):
            self._warnings = warnings
            for warning in warnings:
                self._log.error(warning)
        self._handle(result)

    async def _detect_hardware(self) -> None:
        """Runs at each health check, since a GPU's driver may load late and a card may fail."""
        look = partial(self._gpus.look, self._health.node, self._gpus_in_use())
        failure = await self._health.failure_of("the driver", look)
        self._gpus.update(self._gpus_in_use(), words(failure).cause if failure else "")
        node = self._health.node = replace(
            self._health.node, gpus=self._gpus.gpus, can_fence=self._fork_client.can_fence
        )
        before = self._hardware
        self._hardware = hardware.detect(node, self._fork_client.memory)
        if before.cores and self._hardware != before:
            self._handle(events.HardwareChanged())

    def _gpus_in_use(self) -> bool:
        """A part that has not yet reported its slots may have GPUs too."""
        reports = (part.report for part in self._state.parts.values())
        return any(not each.obit and (each.gpus or not each.slots) for each in reports)

    async def _send_heartbeat(self, heartbeat: Heartbeat) -> None:
        with suppress(RedisUnavailable):
            if await self._channel.send(heartbeat):
                self._handle(events.HeartbeatDelivered())

    def _heartbeat(self, leaving: bool = False) -> Heartbeat:
        state = self._state
        status = self._health.node.config.resources | hardware.status(self._hardware)
        status["containment"] = self._fork_client.containment
        if self._health.message:
            status["message"] = str(self._health.message.figures.get("error", "ERROR"))
        reports = state.reports()
        return Heartbeat(
            state.spool,
            time.time(),
            self._hardware,
            reports,
            state.fault,
            status,
            leaving,
            OWN_CAPABILITIES,
        )

    def _answer_query(self, query: MomQuery) -> None:
        node = self._health.node
        if not isinstance(query.question, Diagnose):
            where = RunLocation(node.host, node.home, str(query.run), bool(node.config.local_nodes))
            self._channel.post(MomReply(query.ticket, where))
            return
        if query.question.recheck:
            self._gpus.forget_errors()
        self._channel.post(MomReply(query.ticket, Diagnosis(self._diagnosis(query.question.level))))

    def _answer_local_momctl(self, question: Diagnose) -> Diagnosis:
        if question.recheck:
            self._gpus.forget_errors()
            self._handle(events.Recheck())
        return Diagnosis(self._diagnosis(question.level), self._heartbeat().status)

    def _diagnosis(self, level: int) -> tuple[str, ...]:
        settings, redis = self._settings, self._settings.redis
        connection = self._channel.outage or f"Redis at {redis.address}:{redis.port}"
        facts = {
            "Server[0]": f"{settings.server_name} ({connection})",
            "MOM active": f"{time.monotonic() - self._began:.0f} seconds",
            "Containment": self._fork_client.containment,
        }
        if self._gpus.gpus:
            is_fenced = self._fork_client.can_fence and not self._hardware.gpus_assumed
            facts["GPU Fence"] = "on" if is_fenced else "off, so a job can open any GPU"
        return tuple(diagnose(self._health.node, self._state, self._hardware, facts, level))

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _system_is_stopping() -> bool:
    with suppress(OSError, subprocess.TimeoutExpired):
        asked = subprocess.run(["systemctl", "is-system-running"], capture_output=True, timeout=5)
        return asked.stdout.strip() == b"stopping"
    return False
