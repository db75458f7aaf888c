"""The life of one part of a run on its node. `Supervisor.run` has the steps, in order:

1. Prepare: write the run record, create TMPDIR, the job's files and its cgroups, and stage in.
2. Run the prologues.
3. Run the job, until its script exits, it exceeds a limit or it is killed.
4. End the processes that are left, and work out the obit.
5. Run the epilogues.
6. Deliver spooled output, and stage out.
7. Clean up.

In a series the steps are repeated for each member, but `PartResources` are created only once.

Every step waits in the event loop, where `PartControl` carries out pbs_mom's commands.
"""

import os
import signal
import socket
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from torsion.model.job.run import EndKind, ExitStatus, Obit
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.supervisor import kernel, obits
from torsion.mom.supervisor.containment import pids
from torsion.mom.supervisor.containment.cgroup_root import CgroupRoot
from torsion.mom.supervisor.containment.usage import LimitViolation
from torsion.mom.supervisor.files import streams, workspace
from torsion.mom.supervisor.files.output import JobOutput
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.part_control import PartControl
from torsion.mom.supervisor.part_resources import PartResources
from torsion.mom.supervisor.processes.children import LaunchError, find_account
from torsion.mom.supervisor.processes.environment import environment_of
from torsion.mom.supervisor.processes.hooks import HookRunner, PrologueAborted
from torsion.mom.supervisor.processes.job_processes import JobProcesses
from torsion.mom.supervisor.processes.login_limits import with_limits
from torsion.mom.supervisor.processes.worker import SpawnedProcess, Worker
from torsion.mom.supervisor.records import run_record
from torsion.mom.supervisor.records.run_record import Account, RunRecord
from torsion.mom.supervisor.steps import saved_steps
from torsion.mom.supervisor.stop_notices import notice_for
from torsion.protocol.supervisor import LaunchSpec

_LOOKUP_SECONDS = 20
_TERMINAL_SECONDS = 90.0
# The exit codes of a script that was ended by one of the signals of a system shutdown.
_SHUTDOWN_EXIT_CODES = (-signal.SIGTERM, -signal.SIGHUP, -signal.SIGKILL)


def supervise(
    spec: LaunchSpec, listener: socket.socket, cgroup_root: CgroupRoot, worker: Worker
) -> bool:
    """Runs one part and records its obit. Returns whether this process can take another part."""
    record_path = run_record.record_path(spec.home, spec.run)
    loop = EventLoop(pids.PidFile(record_path))
    worker.use_loop(loop)
    control = PartControl(loop, spec, listener)
    try:
        loop.run_once()  # This accepts pbs_mom's connection, so that any failure reaches it.
        try:
            account = _look_up_account(spec)
            for tmpdir in workspace.tmpdir_names(spec):
                with suppress(workspace.NameTaken):
                    record = _new_record(spec, account, tmpdir, cgroup_root)
                    obit = Supervisor(loop, spec, record, control, cgroup_root, worker).run()
                    break
        except LaunchError as error:
            obit = Obit(EndKind.CANNOT_START, ExitStatus.START_FAILED, error.reason)
        control.report_obit(obit)
        try:
            run_record.finish(record_path, obit)
        except OSError:  # This process holds the only copy of the obit until the server has it.
            control.wait_for_acknowledgement()
    except Exception:
        control.log(traceback.format_exc())
        raise
    loop.adopt_orphans(False)
    control.close()
    return loop.close()


def _look_up_account(spec: LaunchSpec) -> Account:
    # Nothing has been started or recorded yet, so SIGALRM is a safe way out of a lookup that hangs.
    signal.alarm(_LOOKUP_SECONDS)
    try:
        account = with_limits(find_account(spec.user, spec.uid, spec.group), spec.limit_rules)
        if groups := {group for gpu in spec.given_gpus for group in gpu.groups}:
            account = replace(account, groups=tuple(sorted({*account.groups, *groups})))
        with suppress(OSError):
            os.lstat(spec.tmpdir)  # A site's $tmpdir may be on a mount that hangs too.
        return account
    finally:
        signal.alarm(0)


def _new_record(
    spec: LaunchSpec, account: Account, tmpdir: str, cgroup_root: CgroupRoot
) -> RunRecord:
    return RunRecord(
        job_id=spec.job_id,
        account=account,
        boot=kernel.BOOT,
        cookie=_cookie(),
        tmpdir=tmpdir,
        files=tuple(spec.files),
        spooled=streams.spool_paths(spec),
        containment=cgroup_root.containment,
        cgroups=cgroup_root.beneath(f"job-{spec.run}"),
        supervisor=os.getpid(),
        began=pids.ticks_since_boot(),
        series_tmpdirs=workspace.series_tmpdirs(spec),
    )


def _cookie() -> bytes:
    return os.urandom(16).hex().upper().encode()


class Supervisor:
    def __init__(
        self,
        loop: EventLoop,
        spec: LaunchSpec,
        record: RunRecord,
        control: PartControl,
        cgroup_root: CgroupRoot,
        worker: Worker,
    ) -> None:
        self._loop = loop
        self._control = control
        self._worker = worker
        self._resources = PartResources(loop, spec, record, cgroup_root)
        self._keeps_resources = False  # It does if another member may follow.
        self._was_cancelled = False
        self._begin_member(spec, record)

    def _begin_member(self, spec: LaunchSpec, record: RunRecord) -> None:
        loop, control, variables = self._loop, self._control, environment_of(spec, record)
        tracker, task_port = self._resources.tracker, self._resources.task_port
        self._spec, self._record = spec, record
        self._output = control.output = JobOutput(loop, spec, record.account, variables)
        self._job = control.job = JobProcesses(loop, spec, record, tracker, task_port, variables)
        self._hooks = HookRunner(loop, spec, record.account, variables, record.cgroups)

    def run(self) -> Obit:
        """Returns the last member's obit.

        Raises NameTaken, and leaves nothing behind, if the record's TMPDIR already exists.
        """
        obit = self._run_member(self._prepare_first)
        while self._keeps_resources and self._move_on(obit):
            obit = self._run_member(self._prepare_follower)
        if self._keeps_resources:
            self._resources.release_containment()
            self._resources.remove_files()
        return obit

    def _run_member(self, prepare: Callable[[], None]) -> Obit:
        try:
            prepare()
            self._run_prologues()
            obit = Obit(EndKind.WITHDRAWN) if self._control.must_stop() else self._run_job()
        except PrologueAborted as aborted:
            self._output.open(self._hooks.take_output())
            obit = Obit(EndKind.EXITED, ExitStatus.PROLOGUE_ABORTED, aborted.reason)
        except (LaunchError, OSError) as error:
            if self._control.up:
                raise
            obit = self._abandon_start(error)
        self._release_resources(obit)
        self._run_epilogues(obit)
        undelivered = self._deliver()
        return self._clean_up(obit, undelivered)

    def _move_on(self, obit: Obit) -> bool:
        """Makes the next member current, if it may start and the last has left nothing behind."""
        control, series, job = self._control, self._control.series, self._job
        if obit.undelivered or not (
            series and control.may_move_on and (spec := series.following())
        ):
            return False
        record = replace(
            self._record,
            job_id=spec.job_id,
            cookie=_cookie(),
            tmpdir=spec.tmpdir,
            spooled=streams.spool_paths(spec),
        )
        try:
            if not self._resources.reset_for_next_member():
                return False
            series.move_on(
                record, obit, job.leader.pid if job.leader else 0, steps := job.steps.records()
            )
        except OSError:
            return False
        if steps:
            saved_steps.remove(self._resources.record_path)
        control.begin_member(spec)
        self._begin_member(spec, record)
        return True

    # 1. Prepare

    def _prepare_first(self) -> None:
        self._worker.decide_for_part(self._spec, self._record.account, self._hooks.has_epilogues)
        try:
            self._resources.create_files(self._control.series)
        except workspace.NameTaken:
            self._output.close(Obit(EndKind.WITHDRAWN))
            raise
        self._loop.run_once()
        self._prepare_member()

    def _prepare_follower(self) -> None:
        assert self._control.series
        try:
            while not self._resources.create_next_tmpdir(self._record.tmpdir):
                record = replace(self._record, tmpdir=workspace.other_tmpdir_name(self._spec))
                self._control.series.amend(record)
                self._output.close(Obit(EndKind.WITHDRAWN))
                self._begin_member(self._spec, record)
        except OSError as error:
            raise LaunchError(
                ReasonKind.CANNOT_WRITE, path=self._record.tmpdir, error=error
            ) from None
        self._prepare_member()

    def _prepare_member(self) -> None:
        self._output.create_spooled()
        self._resources.create_cgroups()
        if reason := self._output.stage_in(self._control.must_stop):
            raise LaunchError(ReasonKind(reason.kind), **reason.figures)

    # 2. Run the prologues

    def _run_prologues(self) -> None:
        if not self._control.must_stop():
            self._hooks.run_prologues(self._control.must_stop)

    # 3. Run the job

    def _run_job(self) -> Obit:
        job, control = self._job, self._control
        quietly = control.series is not None and control.series.has_moved_on
        job.start(self._worker, self._output, self._hooks.take_output(), control.must_stop, quietly)
        control.on_job_started(job)
        if self._spec.first and self._spec.interactive and not self._wait_for_terminal():
            self._end_processes()
            reason = because(ReasonKind.NO_TERMINAL, waited_seconds=_TERMINAL_SECONDS)
            return Obit(EndKind.EXITED, ExitStatus.START_FAILED, reason)
        exit_code = self._wait_for_end()
        self._was_cancelled = control.must_stop()
        self._end_processes()
        return self._obit_of_job(exit_code)

    def _wait_for_terminal(self) -> bool:
        """Returns False if `qsub -I` does not attach in time."""
        if not self._loop.run_until(lambda: self._job.leader or self._is_over(), _TERMINAL_SECONDS):
            return False
        self._control.report()
        return True

    def _wait_for_end(self) -> int | None:
        """Returns the script's exit code if it ended by itself, and None if it must be ended."""
        job, loop = self._job, self._loop
        loop.run_until(self._is_over)
        if job.leader and job.leader.code in _SHUTDOWN_EXIT_CODES and not self._control.kill:
            # A shutdown signals every process, and this one's signal may come a moment later.
            loop.run_until(lambda: loop.terminated, 0.2)
        return job.leader.code if job.leader and not loop.terminated else None

    def _is_over(self) -> bool:
        job = self._job
        return (
            job.script_is_over()
            or bool(job.violation)
            or job.abandoned
            or self._control.must_stop()
        )

    # 4. End the processes

    def _end_processes(self) -> None:
        began = time.monotonic()
        job, control = self._job, self._control
        if not job.end(
            control.first_signal(), control.grace_seconds, lambda: time.monotonic() - began
        ):
            control.log("some of its processes outlive SIGKILL, probably on a hung file system")
        if steps := job.steps.records():
            saved_steps.save(self._resources.record_path, steps)

    def _obit_of_job(self, exit_code: int | None) -> Obit:
        job, kill = self._job, self._control.kill
        if kill and kill.reason and exit_code != 0:  # pbs_mom itself had it killed, and says why.
            job.violation = LimitViolation(ExitStatus.DELETED, kill.reason)
        return obits.of_job(
            job,
            exit_code,
            first_part=self._spec.first,
            killed=kill is not None,
            node_shutting_down=self._loop.terminated,
        )

    def _abandon_start(self, error: LaunchError | OSError) -> Obit:
        job, control = self._job, self._control
        self._end_processes()
        control.failed_prologue = self._hooks.failed_prologue
        # The trial job is forked, so it would not reveal a fault that only a worker meets.
        may_be_temporary = isinstance(error, OSError) or isinstance(job.leader, SpawnedProcess)
        control.system_error = may_be_temporary and not job.violation
        return obits.of_failed_start(job, error)

    def _release_resources(self, obit: Obit) -> None:
        series, is_usual = self._control.series, obit.kind is EndKind.EXITED and not obit.reason
        self._keeps_resources = is_usual and self._control.may_move_on
        if not self._keeps_resources:
            self._resources.release_containment()
        if self._control.up and (self._output.leaves_the_node or self._hooks.has_epilogues):
            # The remaining steps may take hours, and a crash in them must not lose the exit status.
            with suppress(OSError):
                provisional = replace(obit, undelivered=run_record.CLEANUP_PENDING)
                if series:
                    series.amend(self._record, provisional)
                else:
                    run_record.finish(self._resources.record_path, provisional)

    # 5. Run the epilogues

    def _run_epilogues(self, obit: Obit) -> None:
        """Also appends their output to the job's, after the notice of why the job was killed."""
        job, hooks, control = self._job, self._hooks, self._control
        self._output.restore_deleted(control.must_not_deliver)
        if hooks.begun:
            for failure in hooks.run_epilogues(job.leader.pid if job.leader else 0, obit):
                control.log(failure)
        out, err = hooks.take_output()
        reason = job.violation.reason if job.violation else control.kill_cause
        if out or err or reason or self._was_cancelled:
            self._output.append((out, notice_for(self._spec, reason, self._was_cancelled) + err))

    # 6. Deliver

    def _deliver(self) -> Reason | None:
        """Returns the reason if something could not be delivered."""
        control = self._control
        if not self._output.leaves_the_node:
            return None
        # A node that was cut off must first learn whether the job has been run again elsewhere.
        if self._spec.rerunnable:
            control.wait_for_permission_to_deliver()
        if control.must_not_deliver():
            return None
        return self._output.deliver(control.must_not_deliver)

    # 7. Clean up

    def _clean_up(self, obit: Obit, undelivered: Reason | None) -> Obit:
        output, record = self._output, self._record
        if not self._control.is_stale:  # On shared storage, the next run uses the staged files.
            output.remove_staged()
        if not self._keeps_resources:
            self._resources.remove_files()
        keep_tmpdir = output.must_keep(os.fsencode(record.tmpdir))
        if self._keeps_resources and not keep_tmpdir:
            keep_tmpdir = self._resources.keep_tmpdir_if_unused(record.tmpdir)
        kept = workspace.clean_up_member(self._loop, record, output.spooled, keep_tmpdir)
        return output.close(replace(obit, undelivered=obits.undelivered_reason(undelivered, kept)))
