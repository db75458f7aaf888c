"""Holds the job of salloc, or of an srun outside any job. This is also salloc's own program.

The job is interactive, so it ends if this process dies or loses its connection to the node.
"""

import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Self

import msgspec

from torsion.commands.framework.call import NoAnswer
from torsion.commands.framework.session import Session
from torsion.commands.relay import variables_in
from torsion.commands.steps.poller import ignore_forwarded_signals
from torsion.commands.torque.node import remote_exec
from torsion.commands.torque.node.polling import ask_if_running, job_row, poll
from torsion.formats.reasons import sentence
from torsion.formats.slurm import hostlists
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.submission.options import Options
from torsion.model.errors import Failure, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.model.job.spec import Environment
from torsion.protocol.attach import Attach
from torsion.protocol.client.node_queries import Locate, RunLocation
from torsion.protocol.client.replies import Done, JobRow
from torsion.protocol.client.requests import DeleteJob

_READY = b"TORSION_HOLDING=1"
# The job's only process prints its variables, and then exits with the status that it is sent.
HOLDER = (
    "/bin/sh",
    "-c",
    f"trap '' USR1 USR2; printf '\\0'; /usr/bin/env -0 {_READY.decode()}; read s; exit ${{s:-129}}",
)
# These describe the holder as a task on its node, which salloc's command is not.
_OF_A_TASK = re.compile(
    rb"SLURM_(?:[CG]PUS_ON_NODE|GTIDS|(?:LOCAL|NODE|PROC)ID|PRIO\w+|TOPO\w+|JOB_(?:[GU]ID|USER))"
)
_QUIET_SECONDS = 1.0  # A job that starts within this time is not announced as waiting.
_END_SECONDS = 2.0


class JobAllocation:
    """Entering it waits for the job to start. Raises Failure, having deleted the job."""

    def __init__(self, command: str, job_id: str, options: Options) -> None:
        self.status = 1  # The job ends with this.
        self.variables: Environment = {}
        self._command = command
        self._job = JobRef.parse(job_id)
        self.number = self._job.number
        self._options = options
        self._session = Session(on_delay=self.note)
        self._holder = self._to_holder = self._from_holder = 0

    def __enter__(self) -> Self:
        for number in (signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        try:
            row, self.first = self._await_start()
            self.nodes = hostlists.compress(part.node for part in row.run.parts) if row.run else ""
            if "no-shell" not in self._options:
                self._hold()
        except (KeyboardInterrupt, Failure, Refused) as error:
            with suppress(Failure, Refused):
                self._session.ask(DeleteJob(self._job), Done)
            if isinstance(error, SlurmError):
                raise
            phrase = f"Job allocation {self.number} has been revoked"
            raise SlurmError(phrase, str(error)) from None
        finally:
            self._session.close()
        return self

    def __exit__(self, *_: object) -> None:
        """Waits a moment for the job's end, so that the caller's next command sees it."""
        if not self._holder:
            return
        with suppress(OSError):
            os.write(self._to_holder, b"%d\n" % self.status)
        os.waitpid(self._holder, 0)
        with suppress(Failure, Refused), Session(patience=0) as session:
            for waited in poll(0.2):
                row = job_row(session, self._job)
                if row.state is JobState.COMPLETE or waited > _END_SECONDS:
                    break
            if row.reason and not 0 <= (row.exit_status or 0) < 256:
                self.note(f"job {self.number}: {sentence(row.reason)}")

    def wait_for_end(self) -> None:
        while os.read(self._from_holder, 4096):
            pass

    def note(self, text: str) -> None:
        if "quiet" not in self._options:
            with suppress(OSError):
                print(f"{self._command}: {text}", file=sys.stderr, flush=True)

    def _await_start(self) -> tuple[JobRow, RunLocation]:
        limit = self._options.get("immediate")
        is_announced, last_kind = False, ""
        for waited in poll(1.0):
            with suppress(NoAnswer):  # The job keeps its place through an outage.
                row = job_row(self._session, self._job)
                if row.state is JobState.COMPLETE:
                    break
                if row.state is JobState.RUNNING:
                    if where := ask_if_running(self._session, self._job, Locate(), RunLocation):
                        if is_announced:
                            self.note(f"job {self.number} has been allocated resources")
                        return row, where
                elif limit is not None and waited > int(limit or 1):
                    cause = sentence(row.reason) if row.reason else ""
                    raise SlurmError(
                        "Unable to allocate resources: Requested nodes are busy", cause
                    )
                elif waited > _QUIET_SECONDS and limit is None:
                    if not is_announced:
                        self._announce_wait()
                    is_announced = True
                    if row.reason and row.reason.kind != last_kind and sys.stderr.isatty():
                        last_kind = row.reason.kind
                        self.note(sentence(row.reason))
        raise Failure(sentence(row.reason) if row.reason else "it ended before it started")

    def _announce_wait(self) -> None:
        if self._command == "salloc":
            self.note(f"Pending job allocation {self.number}")
        self.note(f"job {self.number} queued and waiting for resources")

    def _hold(self) -> None:
        (stdin, self._to_holder), (self._from_holder, stdout) = os.pipe(), os.pipe()
        if not (pid := os.fork()):
            try:
                os.setsid()
                ignore_forwarded_signals()
                os.dup2(stdin, 0)
                os.dup2(stdout, 1)
                os.closerange(3, os.sysconf("SC_OPEN_MAX"))
                remote_exec.execute(remote_exec.RemoteExec(self.first, Attach(leads=True)))
            finally:
                os._exit(0)
        self._holder = pid
        os.close(stdin)
        os.close(stdout)
        printed = b""
        while not printed.endswith(_READY + b"\0"):
            if not (data := os.read(self._from_holder, 1 << 16)):
                raise Failure(f"cannot reach it on {self.first.node}")
            printed += data
        self.variables = {
            name: value
            for name, value in variables_in(printed).items()
            if name.startswith(b"SLURM_") and not _OF_A_TASK.fullmatch(name)
        }


def _run_command(held: JobAllocation, options: Options, directory: str, words: list[str]) -> int:
    with open("/proc/self/environ", "rb") as file:  # In the C locale, Python adds to os.environ.
        environment = variables_in(file.read()) | held.variables
    words = words or [os.environ.get("SHELL") or "/bin/sh"]
    for number in (signal.SIGINT, signal.SIGQUIT):  # A terminal sends these to the command too.
        signal.signal(number, lambda *_: None)
    try:
        command = subprocess.Popen(words, env=environment, cwd=directory or None)
    except OSError as error:
        phrase = f'Unable to exec command "{words[0]}"'
        sys.stderr.write(SlurmError(phrase, f"{error.filename}: {error.strerror}").text("salloc"))
        return 1
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda number, _: command.send_signal(number))

    def on_end_of_job() -> None:
        held.wait_for_end()
        if command.returncode is None:
            held.note(f"Job allocation {held.number} has been revoked.")
            if "kill-command" in options:
                command.send_signal(int(options["kill-command"]))

    threading.Thread(target=on_end_of_job, daemon=True).start()
    return code if (code := command.wait()) >= 0 else 128 - code


def main(job_id: str, packed: str, directory: str, *words: str) -> int:
    options = msgspec.json.decode(packed, type=Options)
    try:
        with JobAllocation("salloc", job_id, options) as held:
            held.note(f"Granted job allocation {held.number}")
            if "no-shell" in options:
                return 0
            held.status = _run_command(held, options, directory, list(words))
            held.note(f"Relinquishing job allocation {held.number}")
    except SlurmError as error:
        sys.stderr.write(error.text("salloc"))
        return error.status
    return held.status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
