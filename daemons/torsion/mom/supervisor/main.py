"""One part of a run from its plan to its ending, in the order that things happen."""

import os
import signal
import socket
import time
from contextlib import suppress

from msgspec.structs import replace

from torsion.formats.torque.kill_notices import notice_of
from torsion.model.job.run import EndKind, ExitStatus, Obit, Usage
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.supervisor import kernel, run_record
from torsion.mom.supervisor.containment import capacity, pids
from torsion.mom.supervisor.containment.cgroup_root import CgroupRoot
from torsion.mom.supervisor.containment.cgroups import TRACKERS
from torsion.mom.supervisor.containment.process_tracker import ProcessTracker
from torsion.mom.supervisor.containment.usage import REPORT_SECONDS, LimitViolation
from torsion.mom.supervisor.control_socket import ControlConnection, ControlSocket
from torsion.mom.supervisor.files import streams, workspace
from torsion.mom.supervisor.files.output import JobOutput
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.processes.children import (
    LaunchError,
    describe,
    find_account,
    system_error,
)
from torsion.mom.supervisor.processes.hooks import HookRunner, PrologueAborted
from torsion.mom.supervisor.processes.job_processes import JobProcesses
from torsion.mom.supervisor.processes.starter import SpawnedProcess, Starter
from torsion.mom.supervisor.run_record import RunRecord
from torsion.protocol import supervisor as supervisor_protocol
from torsion.protocol.attach import SOCKET_SUFFIX, Attach, AttachResult
from torsion.protocol.mom import PartReport
from torsion.protocol.supervisor import (
    KillPart,
    LaunchSpec,
    LogMessage,
    PartStatus,
    SupervisorCommand,
)

_LOOKUP_SECONDS = 20
_TERMINAL_SECONDS = 90.0
_FIRST_REPORT_SECONDS = 0.5
_EVICTION_GRACE = 2.0
_SWEEPING_SIGNALS = (-signal.SIGTERM, -signal.SIGHUP, -signal.SIGKILL)  # as exit codes
_SIGNALLED = 256  # Torque adds it to the number of the signal that ended a job


class Supervisor:
    def __init__(
        self, spec: LaunchSpec, listener: socket.socket, cgroup_root: CgroupRoot, starter: Starter
    ) -> None:
        self._spec = spec
        self._cgroup_root = cgroup_root
        self._path = run_record.record_path(spec.home, spec.run)
        self._loop = EventLoop(pids.PidFile(self._path))
        self._starter = starter
        starter.use_loop(self._loop)
        self._entrance = ControlSocket(self._loop, listener, spec.uid, self._obey, self._admit)
        self._resources = spec.resources
        self._job: JobProcesses | None = None
        self._output: JobOutput | None = None
        self._up = False
        self._obit: Obit | None = None
        self._stop: KillPart | None = None
        self._cause: Reason | None = None  # of the run's end, if that lies on another node
        self._retune: supervisor_protocol.ModifyPart | None = (
            None  # one that came before the job was up
        )
        self._wants_to_deliver = False
        self._dismissed = False
        self._failed_prologue = ""
        self._system_error = False
        self._reported_at = 0.0

    def run(self) -> None:
        self._loop.run_once()  # accepts the daemon, so that it hears of the earliest failure
        try:
            # Nothing has started or been recorded, so dying is a safe way out of a hung lookup.
            signal.alarm(_LOOKUP_SECONDS)
            account = find_account(self._spec.user, self._spec.uid, self._spec.group)
            with suppress(OSError):
                os.lstat(self._spec.tmpdir)  # a site's $tmpdir may be on a mount that hangs
            signal.alarm(0)
            for tmpdir in workspace.tmpdir_names(self._spec):
                with suppress(workspace.NameTaken):
                    obit = self._host(account, tmpdir)
                    break
        except LaunchError as failure:
            signal.alarm(0)
            obit = Obit(EndKind.UNFIT, ExitStatus.START_FAILED, failure.reason)
        self._obit = obit
        self._report()
        try:
            run_record.finish(self._path, obit)
        except OSError:
            self._loop.run_until(lambda: self._dismissed or self._loop.terminated)

    def close(self) -> bool:
        """Whether the part left nothing in this process."""
        kernel.adopt_orphans(False)
        self._entrance.close()
        return self._loop.close()

    def remark(self, text: str) -> None:
        self._entrance.send_to_watchers(LogMessage(text))

    def _host(self, account: run_record.Account, tmpdir: str) -> Obit:
        spec, loop, cgroup_root = self._spec, self._loop, self._cgroup_root
        cookie = os.urandom(16).hex().upper().encode()
        cgroups = cgroup_root.beneath(f"job-{spec.run}")
        record = RunRecord(
            *(spec.job_id, account, kernel.BOOT, cookie, tmpdir, tuple(spec.files)),
            *(streams.spool_paths(spec), cgroup_root.containment, cgroups, os.getpid()),
            began=pids.ticks_since_boot(),
        )
        variables = workspace.environment_of(spec, record, {})
        output = self._output = JobOutput(loop, spec, account, variables)
        tracker = TRACKERS[cgroup_root.containment](loop, cgroups)
        job = self._job = JobProcesses(loop, spec, record, tracker)
        hooks = HookRunner(loop, spec, account, variables)
        self._starter.decide_for_part(spec, account, hooks.has_epilogues)
        cores = workspace.CoreLocks(spec.cores_file)
        try:
            self._furnish(record, output)
            self._enclose(tracker, cores)
            obit = self._run(job, output, hooks)
        except PrologueAborted as aborted:
            output.open(hooks.take_output())
            obit = Obit(EndKind.EXITED, ExitStatus.PROLOGUE_ABORTED, aborted.reason)
        except (LaunchError, OSError) as error:
            if self._up:
                raise
            self._end_processes(job)
            self._failed_prologue = hooks.failed_prologue
            obit = self._judge_failed_start(job, error)
        tracker.remove()
        cores.release()
        if self._up and (output.leaves_the_node or hooks.has_epilogues):
            with suppress(OSError):  # what follows may take hours, and the script has ended
                run_record.finish(self._path, replace(obit, undelivered=run_record.UNCLEARED))
        output.restore_deleted(self._has_given_up)
        if hooks.begun:
            for remark in hooks.epilogues(job.leader.pid if job.leader else 0, obit):
                self.remark(remark)
        out, err = hooks.take_output()
        if notice := notice_of(job.violation.reason if job.violation else self._cause):
            err = f"=>> PBS: job killed: {notice}\n".encode() + err
        output.append((out, err))
        undelivered = self._deliver(output)
        if not (self._stop and self._stop.stale):  # on shared storage the next attempt uses them
            output.remove_staged()
        kept = workspace.clean_up(loop, record, output.must_keep(os.fsencode(tmpdir)))
        if undelivered and undelivered.kind == ReasonKind.OUTPUT_UNDELIVERED and kept:
            undelivered = Reason(ReasonKind.OUTPUT_STRANDED, undelivered.figures | kept.figures)
        elif not undelivered or undelivered.kind == ReasonKind.COPY_INTERRUPTED:
            undelivered = kept or undelivered
        return output.close(replace(obit, undelivered=undelivered))

    def _furnish(self, record: RunRecord, output: JobOutput) -> None:
        path, account = self._path, record.account
        try:
            # The record comes first, or a supervisor's death could leave the rest behind.
            run_record.create(path, record)
            workspace.create_user_directory(path := record.tmpdir, account)
            for path, data in self._spec.files.items():
                workspace.create_user_file(
                    path, data, account, 0o700 if path.endswith(".SC") else 0o644
                )
            for path in output.spooled:
                workspace.create_user_file(path, b"", account, 0o600)
            self._spec.files.clear()  # a script may be larger than all the rest of this process
            if os.geteuid() == 0:
                os.chown(self._path + SOCKET_SUFFIX, account.uid, -1)
        except workspace.NameTaken:
            os.unlink(self._path)
            output.close(Obit(EndKind.WITHDRAWN))
            raise
        except OSError as error:
            raise LaunchError(ReasonKind.CANNOT_WRITE, path=path, error=error) from None

    def _enclose(self, tracker: ProcessTracker, cores: workspace.CoreLocks) -> None:
        spec, cgroup_root = self._spec, self._cgroup_root
        claimed = cores.claim(spec.cores)
        if spec.is_trial:  # a real job that found too few cores would stay unpinned
            cores.release()
        try:
            tracker.create(claimed)
        except OSError:  # anybody with the right may remove a cgroup while it is empty
            cgroup_root.make()
            tracker.create(claimed)
        limit = capacity.processes_for_part(cgroup_root.processes, len(spec.slots), not spec.cores)
        tracker.limit_processes(limit, cgroup_root.processes)
        if spec.memory:
            tracker.limit_memory(spec.memory)

    def _run(self, job: JobProcesses, output: JobOutput, hooks: HookRunner) -> Obit:
        spec, loop = self._spec, self._loop
        loop.run_once()
        if reason := output.stage_in(self._interrupted):
            raise LaunchError(ReasonKind(reason.kind), **reason.figures)
        if not self._interrupted():
            hooks.prologues(self._interrupted)
        if self._interrupted():
            return Obit(EndKind.WITHDRAWN)
        job.start(self._starter, output, hooks.take_output(), self._interrupted)
        self._up = True
        if self._retune:
            self._obey(self._retune)
        self._report()
        loop.after(min(job.monitor.pause(), 1.0), self._tick)

        def over() -> bool:
            ended = job.leader is not None and job.leader.ended
            return ended or bool(job.violation) or job.abandoned or self._interrupted()

        awaits_terminal = spec.first and spec.interactive
        if awaits_terminal and not loop.run_until(lambda: job.leader or over(), _TERMINAL_SECONDS):
            reason = because(ReasonKind.NO_TERMINAL, waited_seconds=_TERMINAL_SECONDS)
            self._end_processes(job)
            return Obit(EndKind.EXITED, ExitStatus.START_FAILED, reason)
        if awaits_terminal:
            self._report()
        loop.run_until(over)
        if job.leader and job.leader.code in _SWEEPING_SIGNALS and not self._stop:
            # A system that shuts down signals every process, and ours may come a moment later.
            loop.run_until(lambda: loop.terminated, 0.2)
        own_end = job.leader.code if job.leader and not loop.terminated else None
        self._end_processes(job)
        return self._judge(job, own_end)

    def _end_processes(self, job: JobProcesses) -> None:
        began = time.monotonic()
        if not job.end(self._grace, lambda: time.monotonic() - began):
            self.remark("some of its processes outlive SIGKILL, probably on a hung file system")

    def _grace(self) -> float:
        if self._job and self._job.violation and self._job.violation.at_once:
            return 0.0
        grace = self._stop.grace if self._stop else self._spec.kill_delay
        return min(grace, _EVICTION_GRACE) if self._loop.terminated else grace

    def _judge_failed_start(self, job: JobProcesses, error: LaunchError | OSError) -> Obit:
        if violation := job.violation:  # its limit is too small to start in, here as on any node
            return Obit(violation.kind, violation.status, violation.reason, job.usage)
        # The trial job is forked, so it would not show a fault that only a starter meets.
        self._system_error = isinstance(error, OSError) or isinstance(job.leader, SpawnedProcess)
        reason = error.reason if isinstance(error, LaunchError) else system_error(error)
        return Obit(EndKind.UNFIT, ExitStatus.START_FAILED, reason)

    def _judge(self, job: JobProcesses, own_end: int | None) -> Obit:
        """`own_end` is the script's exit code, if it ended before anything here stopped it."""
        usage, stop = job.usage, self._stop
        if stop and stop.reason and own_end != 0:
            job.violation = LimitViolation(ExitStatus.DELETED, stop.reason)
        if job.violation:
            return Obit(job.violation.kind, job.violation.status, job.violation.reason, usage)
        if self._loop.terminated and own_end is None:
            return Obit(EndKind.LOST, ExitStatus.LOST, because(ReasonKind.NODE_SHUT_DOWN), usage)
        if own_end is not None and isinstance(job.leader, SpawnedProcess) and job.leader.lost:
            return Obit(EndKind.LOST, ExitStatus.LOST, because(ReasonKind.STARTER_KILLED), usage)
        if own_end is not None:
            return Obit(
                EndKind.EXITED, own_end if own_end >= 0 else _SIGNALLED - own_end, None, usage
            )
        if not self._spec.first:
            return Obit(EndKind.EXITED, 0, None, usage)
        if job.abandoned and not stop:
            return Obit(
                EndKind.EXITED, _SIGNALLED + signal.SIGHUP, because(ReasonKind.TERMINAL_LOST), usage
            )
        killed = job.leader is not None and job.leader.code == -signal.SIGKILL
        return Obit(EndKind.EXITED, _SIGNALLED + (9 if killed else 15), None, usage)

    def _deliver(self, output: JobOutput) -> Reason | None:
        given_up = self._has_given_up
        if not output.leaves_the_node:
            return None
        # A node that was cut off must first learn whether the job has been run again elsewhere.
        if self._spec.rerunnable:
            self._wants_to_deliver = True
            self._report()
            self._loop.run_until(lambda: not self._wants_to_deliver or given_up())
        return None if given_up() else output.deliver(given_up)

    def _has_given_up(self) -> bool:
        """Whether the node is going down, or the job is being run again elsewhere."""
        return self._loop.terminated or bool(self._stop and self._stop.stale)

    def _interrupted(self) -> bool:
        return self._stop is not None or self._loop.terminated

    def _tick(self) -> None:
        if self._job and self._job.accepts_attach:
            self._job.check_limits()
            if time.monotonic() - self._reported_at > REPORT_SECONDS / 4:
                self._report()
            self._loop.after(self._job.monitor.pause(), self._tick)

    def _report(self) -> None:
        spec, job = self._spec, self._job
        report = PartReport(
            run=spec.run,
            spool=spec.spool,
            up=self._up,
            session=job.leader.pid if job and job.leader else 0,
            usage=job.usage if job else Usage(),
            obit=self._obit,
            suspended=job.monitor.suspended if job else False,
            resources=self._resources,
            slots=spec.slots,
            gpus=spec.gpus,
        )
        self._reported_at = time.monotonic()
        failure = self._failed_prologue, self._system_error
        self._entrance.send_to_watchers(
            PartStatus(report, spec.job_id, self._wants_to_deliver, *failure)
        )

    def _admit(self, client: ControlConnection, attach: Attach, stdio: list[int]) -> None:
        if self._job:
            self._job.attach(client, attach, stdio)
        else:
            client.send(AttachResult(1, "the job is not running on this node"))

    def _obey(self, command: SupervisorCommand) -> None:
        job = self._job if self._up and self._job and self._job.accepts_attach else None
        match command:
            case supervisor_protocol.WatchPart() if (
                not self._reported_at
            ):  # it is about to have more to say
                self._loop.after(_FIRST_REPORT_SECONDS, self._report)
            case supervisor_protocol.WatchPart():
                self._report()
            case KillPart(grace, stale):
                self._cause = self._cause or command.cause
                known = self._stop or command
                self._stop = KillPart(min(grace, known.grace), stale or known.stale, known.reason)
            case supervisor_protocol.EvictPart():
                self._loop.terminated = True
            case supervisor_protocol.SignalPart(number) if job:
                job.signal(number)
            case supervisor_protocol.ModifyPart() if job:
                self._resources = command.resources
                job.monitor.set_suspended(command.suspended)
                try:
                    job.monitor.set_limits(command.limits)
                except OSError as error:
                    self.remark(f"cannot change its memory limit: {describe(error)}")
                self._report()
            case supervisor_protocol.ModifyPart():
                self._retune = command
            case supervisor_protocol.MessagePart(text, letters) if self._output:
                line = text.encode().removesuffix(b"\n") + b"\n"
                with suppress(OSError):
                    self._output.append((line * ("o" in letters), line * ("e" in letters)), False)
            case supervisor_protocol.PeekOutput(ticket, peek) if self._output:
                with suppress(OSError):
                    self._output.peek(ticket, peek, self._entrance.send_to_watchers)
            case supervisor_protocol.AllowDelivery():
                self._wants_to_deliver = False
            case supervisor_protocol.AckPartEnd():
                self._dismissed = True
