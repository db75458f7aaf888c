"""The program that srun hands over to. It drives the step, and holds a job that srun submitted."""

import os
import signal
import socket
import sys
import termios
import tty
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial

import msgspec
from msgspec.structs import replace

from torsion.commands.relay import variables_in
from torsion.commands.steps.driver import Interrupted, RunningStep, StepDriver, StepNotOpened
from torsion.commands.steps.job_socket import UNREACHED
from torsion.commands.torque.node import remote_exec
from torsion.formats.slurm import hostlists
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.steps import step_ends, step_options
from torsion.formats.slurm.steps.step_tasks import StepPlan, StepTasks, is_per_task, names_a_file
from torsion.formats.slurm.submission import options
from torsion.formats.slurm.submission.geometry import number_of
from torsion.model.errors import Failure
from torsion.model.job.spec import Environment
from torsion.model.job.step import StepEnd
from torsion.model.record import Record
from torsion.model.text import one_line
from torsion.protocol.attach import AttachResult
from torsion.protocol.client.node_queries import RunLocation
from torsion.protocol.step_agent import ProcessEnded, Resize
from torsion.protocol.steps import OpenStep, SignalStep, StepOpened

REPORT = "--report"  # The relay has run the step itself, and its one task has failed.
LOOPBACK = "127.0.0.1"
_FATAL_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
# A job that srun submits is chosen and limited by these, so its one step need not be.
_OF_ITS_JOB = (*options.MEMORY, "time", "nodelist", "exclude", "immediate", "relative")
_GRACE_SECONDS = 5.0  # from SIGTERM to SIGKILL, for --kill-on-bad-exit
_GATHERING_SECONDS = 0.1  # Tasks of a node that fail alike within this time share a line.


class TargetJob(Record, frozen=True):
    number: int  # as in SLURM_JOB_ID
    first: RunLocation
    nodes: str  # a host list
    is_callers: bool = False  # srun itself runs inside it.


class Invocation(Record, frozen=True):
    plan: StepPlan
    target: TargetJob | None = None
    own_job: str = ""  # If there is no target, this is the job that srun has submitted.


def requests_for(
    plan: StepPlan, target: TargetJob, environment: Mapping[bytes, bytes]
) -> list[OpenStep]:
    of_job = _inherited(target, environment)
    parent = environment.get(b"TORSION_STEP", b"")[:9] if target.is_callers else b""
    return [
        OpenStep(request, int(parent) if parent.isdigit() else None, fatal_signals=_FATAL_SIGNALS)
        for request in step_options.requests_of(
            plan.options, of_job, hostlists.expand(target.nodes)
        )
    ]


def warnings_for(
    plan: StepPlan, target: TargetJob, environment: Mapping[bytes, bytes]
) -> Iterator[str]:
    of_job, nodes = _inherited(target, environment), hostlists.expand(target.nodes)
    return step_options.warnings_about(plan.options, of_job, nodes)


def _inherited(target: TargetJob, environment: Mapping[bytes, bytes]) -> options.Options:
    describes_target = environment.get(b"SLURM_JOB_ID") == b"%d" % target.number
    return options.read(step_options.inherited(environment if describes_target else {}))


class _Srun:
    def __init__(self, plan: StepPlan, target: TargetJob, environment: Environment) -> None:
        self._plan = plan
        self._options = plan.options
        self._target = target
        self._environment = environment
        beside = partial(remote_exec.beside, target.first)
        self._locate = remote_exec.locate_part if target.is_callers else beside
        self._driver = StepDriver(target.first, self._locate)
        self._step: RunningStep | None = None
        self._results: list[AttachResult] = []
        self._untold: dict[tuple[str, AttachResult], list[int]] = {}
        self._messages = os.dup(2)  # --error may take the descriptor for the tasks.
        self._has_waited = self._is_ending = False

    def run(self) -> int:
        try:
            return self._run()
        except Interrupted:
            self._say(f"srun: Cancelled pending job step with signal {self._driver.ending_signal}")
            return 1
        finally:
            os.dup2(self._messages, 2)
            self._driver.close()

    def _run(self) -> int:
        asked, opened = self._open()
        tasks = StepTasks(self._plan, self._target.number, opened, asked.request, self._environment)
        self._redirect(tasks)
        with self._raw_terminal() as size:
            starts = tasks.starts(self._own_address(opened), size)
            step = self._step = self._driver.start(starts, self._on_ended)
            if size:
                self._driver.on_resize = lambda: self._driver.tell_nodes(
                    step, Resize(step.number, termios.tcgetwinsize(0))
                )
            self._driver.wait()
        self._tell_failures()
        return step.abort_status or step_ends.exit_status(self._results)

    def _open(self) -> tuple[OpenStep, StepOpened]:
        job, requests = (
            self._target.number,
            requests_for(self._plan, self._target, self._environment),
        )
        for warning in warnings_for(self._plan, self._target, self._environment):
            self._note(warning)
        for asked in requests:
            try:
                opened = self._driver.open(asked, self._on_wait)
            except StepNotOpened as refusal:
                if refusal.lacking and asked is not requests[-1]:
                    continue
                raise step_ends.refusal(job, refusal.lacking, str(refusal)) from None
            if opened:
                if self._has_waited:
                    self._note(f"Step created for job {job}")
                return asked, opened
            break
        raise step_ends.refusal(job, "", "an earlier release of Torsion started the job")

    def _on_wait(self) -> None:
        if self._has_waited:
            return
        self._has_waited, job = True, self._target.number
        if "immediate" in self._options:
            self._driver.poller.after(number_of(self._options, "immediate"), self._give_up)
        else:
            busy = "(Requested nodes are busy)"
            self._note(f"Job {job} step creation temporarily disabled, retrying {busy}")

    def _give_up(self) -> None:
        if not self._step:
            raise step_ends.refusal(self._target.number, "time", "other steps hold what it needs")

    def _redirect(self, tasks: StepTasks) -> None:
        """Puts the files that all tasks share in place of our own streams."""
        mode = 0 if self._options.get("open-mode") == "append" else os.O_TRUNC
        paths: dict[bytes, int] = {}
        for descriptor, stream in enumerate(("input", "output", "error")):
            name = self._options.get(stream) or self._options.get("output", "") * (descriptor == 2)
            if names_a_file(name) and not is_per_task(name):
                path = tasks.path_of(name)
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | mode if descriptor else os.O_RDONLY
                try:
                    file = paths.get(path) or os.open(path, flags, 0o666)
                except OSError as error:
                    phrase = f"Could not open std{stream.removesuffix('put')[:3]} file"
                    raise SlurmError(phrase, f"{os.fsdecode(path)}: {error.strerror}") from None
                os.dup2(file, descriptor)
                paths |= {path: file} if descriptor else {}

    @contextmanager
    def _raw_terminal(self) -> Iterator[tuple[int, int] | None]:
        """Yields the terminal's size, if task 0 is to have one."""
        if "pty" in self._options and not os.isatty(0):
            self._say("srun: error: Not using a pseudo-terminal, disregarding --pty option")
        if "pty" not in self._options or not os.isatty(0):
            yield None
            return
        modes = termios.tcgetattr(0)
        tty.setraw(0, termios.TCSADRAIN)
        try:
            yield termios.tcgetwinsize(0)
        finally:
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSADRAIN, modes)

    def _own_address(self, opened: StepOpened) -> str:
        """Scripts give this to PyTorch as the address at which all ranks meet."""
        places = (self._locate(share.node) for share in opened.shares)
        if remote := next((where.node for where in places if not where.direct), ""):
            with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
                probe.connect((remote, 9))  # This only chooses a route, and sends nothing.
                return str(probe.getsockname()[0])
        return LOOPBACK

    def _on_ended(self, node: str, ended: ProcessEnded) -> None:
        result, poller = ended.result, self._driver.poller
        if result.end and not any(each.end for each in self._results) and not self._is_ending:
            step = f"{self._target.number}.{ended.step}"
            self._say(step_ends.end_line(step, node, result.end, datetime.now().astimezone()))
        if not self._results and (seconds := number_of(self._options, "wait")):
            poller.after(seconds, partial(self._end, f"First task exited {seconds}s ago"))
        # Tasks that are killed because of another's failure must not hide its status.
        if not (result.end == StepEnd.CANCELLED and any(each.status for each in self._results)):
            self._results.append(result)
        if result.status:
            if not self._untold and "pty" not in self._options:
                poller.after(_GATHERING_SECONDS, self._tell_failures)
            self._untold.setdefault((node, result), []).append(ended.rank)
            is_strict = self._options.get("kill-on-bad-exit", "0") != "0"
            is_lost = result.status == UNREACHED and result.trouble
            if is_strict or is_lost or result.end == StepEnd.MEMORY:
                why = f"Terminating StepId={self._target.number}.{ended.step}"
                self._end(why, _GRACE_SECONDS if is_strict else 0.0)

    def _end(self, why: str, grace: float = 0.0) -> None:
        if self._step and any(self._step.unended.values()) and not self._is_ending:
            self._is_ending = True
            self._tell_failures()
            self._note(why)
            if grace:
                self._driver.tell_nodes(self._step, SignalStep(self._step.number, here=True))
            self._driver.poller.after(grace, partial(self._driver.kill, self._step))

    def _tell_failures(self) -> None:
        for (node, result), ranks in self._untold.items():
            for line in step_ends.failure_lines(node, ranks, result):
                self._say(line)
        self._untold.clear()

    def _note(self, text: str) -> None:
        if "quiet" not in self._options:
            self._say(f"srun: {text}")

    def _say(self, line: str) -> None:
        with suppress(OSError):
            os.write(self._messages, os.fsencode(f"{one_line(line)}\n"))


def _report(step: str, node: str, packed: str) -> int:
    result = AttachResult(UNREACHED, "the job has ended")
    if packed:
        result = msgspec.msgpack.decode(bytes.fromhex(packed), type=AttachResult)
    lines = [step_ends.end_line(step, node, result.end, datetime.now().astimezone())] * bool(
        result.end
    )
    lines += step_ends.failure_lines(node, [0], result) if result.status else ()
    sys.stderr.write("".join(f"{one_line(line)}\n" for line in lines))
    return step_ends.exit_status([result])


def _run(invocation: Invocation) -> int:
    with open("/proc/self/environ", "rb") as file:  # In the C locale, Python adds to os.environ.
        environment = variables_in(file.read())
    plan = invocation.plan
    if invocation.target:
        return _Srun(plan, invocation.target, environment).run()
    from torsion.commands.slurm.submit.allocation import JobAllocation  # Most steps need no server.

    with JobAllocation("srun", invocation.own_job, plan.options) as held:
        target = TargetJob(held.number, held.first, held.nodes)
        own = {name: value for name, value in plan.options.items() if name not in _OF_ITS_JOB}
        held.status = _Srun(replace(plan, options=own), target, environment | held.variables).run()
    return held.status


def main(*words: str) -> int:
    try:
        if words[0] == REPORT:
            return _report(*words[1:])
        return _run(msgspec.msgpack.decode(bytes.fromhex(words[0]), type=Invocation))
    except Failure as error:
        failure = error if isinstance(error, SlurmError) else SlurmError(str(error))
        sys.stderr.write(failure.text("srun"))
        return failure.status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
