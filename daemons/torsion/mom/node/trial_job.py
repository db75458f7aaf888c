"""The trial job, which pbs_mom runs to find the faults that no health check looks for.

It is started as every job is, but with nothing that a user chose. So if it fails, the node is at
fault. The one repair that pbs_mom can try is a new fork server with new cgroups.
"""

import asyncio
import os
import pwd
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from math import inf
from pathlib import Path

from msgspec.structs import replace

from torsion.formats.reasons import words
from torsion.model.job.ids import RunId
from torsion.model.job.run import EndKind, Obit, Part, Run
from torsion.model.job.spec import Identity, JobSpec, TaskSpec
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.events import SupervisorExited
from torsion.mom.fork_client import ForkClient
from torsion.mom.launch.launch_spec import launch_spec_of
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.spool import Spool
from torsion.mom.supervisor.processes.children import describe
from torsion.mom.supervisor_client import SupervisorClient
from torsion.protocol.mom import Launch, StartRun
from torsion.protocol.supervisor import (
    FileLocation,
    Hooks,
    KillPart,
    LaunchSpec,
    LogMessage,
    PartStatus,
    SupervisorMessage,
)

TRIAL_SECONDS = 30.0
_REPAIR_PAUSE_SECONDS = 30.0
_MAX_HUNG = 4
_MEMORY = 64 << 20
# The script uses what any job may use, and the shell's own error names the path that fails.
# Like a real script, it also forks.
_SCRIPT = b"""#!/bin/sh
set -e
/bin/true
read -r host <"$PBS_NODEFILE"
cd "$TORSION_NODE_HOME/spool"
"""
_TMPDIR_TEST = b"""true >"$PBS_TMPDIR/trial"
/bin/rm "$PBS_TMPDIR/trial"
"""
_JOB_ID = "0.health-check"


class TrialJobRunner:
    def __init__(self, spool: Spool, fork_client: ForkClient, log: Callable[[str], None]) -> None:
        self.fault: Reason | None = None
        self.recoveries = 0
        self._spool = spool
        self._fork_client = fork_client
        self._log = log
        self._supervisors = SupervisorClient(
            spool.home, fork_client, self._on_message, self._on_exited
        )
        self._numbers = count(1)
        # This has the trial jobs whose supervisors are still running.
        self._results: dict[RunId, asyncio.Future[str]] = {}
        self._last_log_line = ""
        self._has_passed = False
        self._repaired_at = -inf

    async def check(self, node: NodeConfig, wanted: bool) -> None:
        """Runs a trial if one is wanted, if the last one failed, or if there has been none."""
        if self._has_passed and not wanted:
            return
        first_cause = cause = await self._run(node)
        may_repair = (
            wanted or not self.fault or self._repaired_at < time.monotonic() - _REPAIR_PAUSE_SECONDS
        )
        if cause and may_repair:
            if not self.fault:
                self._log(f"a trial job failed, so the fork server is started again: {cause}")
            self._repaired_at = time.monotonic()
            self._fork_client.stop()
            # The cause may include the trial's number, so the node's note is set only after a
            # repair.
            if cause := await self._run(node):
                self.fault = because(ReasonKind.TRIAL_FAILED, cause=cause)
        self._has_passed = not cause
        if not cause:
            self.recoveries += bool(first_cause or self.fault)
            self.fault = None

    async def _run(self, node: NodeConfig) -> str:
        """Runs one trial job. Returns why it failed, or an empty string if it passed."""
        hung = f"it did not end within {TRIAL_SECONDS:g} s"
        if len(self._results) >= _MAX_HUNG:
            return hung
        # No job has a task 0, so if a crash leaves this record, the server has it discarded.
        run = RunId(0, 0, os.getpid(), next(self._numbers))
        try:
            # The lookups that go into the launch spec may hang, so they run in a thread.
            spec = await asyncio.wait_for(asyncio.to_thread(_launch_spec, node, run), TRIAL_SECONDS)
            self._supervisors.spawn(spec)
        except TimeoutError:
            return "the lookup of its account does not answer"
        except OSError as error:
            self._spool.discard(run)
            return describe(error)
        self._last_log_line = ""
        result = self._results[run] = asyncio.Future[str]()
        if not (await asyncio.wait([result], timeout=TRIAL_SECONDS))[0]:
            self._supervisors.send(run, KillPart(0))
            return hung
        return result.result()

    def _on_message(self, run: RunId, message: SupervisorMessage) -> None:
        if isinstance(message, LogMessage):
            self._last_log_line = message.text.strip().rpartition("\n")[2]
        elif isinstance(message, PartStatus) and message.report.obit:
            self._finish(run, _cause(message.report.obit))

    def _on_exited(self, exited: SupervisorExited) -> None:
        if exited.run not in self._results:  # Its recovery has ended.
            self._spool.discard(exited.run)
        elif exited.obit:
            self._finish(exited.run, _cause(exited.obit))
        else:
            cause = self._last_log_line or "its supervisor died"
            self._finish(exited.run, cause, needs_recovery=exited.recorded)

    def _finish(self, run: RunId, cause: str, needs_recovery: bool = False) -> None:
        self._results.pop(run).set_result(cause)
        self._supervisors.drop(run)
        if needs_recovery:
            self._supervisors.recover(run)
        else:
            self._spool.discard(run)


def _cause(obit: Obit) -> str:
    if obit.reason:
        return words(obit.reason).cause
    if obit.kind is EndKind.EXITED and obit.exit_status == 0:
        return ""
    output = obit.output.decode(errors="replace").strip()
    return f"exit status {obit.exit_status}" + (f": {output}" if output else "")


def _owner(home: str) -> Identity:
    """Returns `nobody` if the node serves other users, since root would pass where they fail."""
    uid = os.geteuid()
    if uid == 0 and all(
        directory.stat().st_mode & stat.S_IXOTH for directory in Path(home).parents
    ):
        with suppress(KeyError):
            return Identity("nobody", pwd.getpwnam("nobody").pw_uid, "")
    try:
        return Identity(pwd.getpwuid(uid).pw_name, uid, "")
    except KeyError:
        raise OSError(f"the node has no account with uid {uid}") from None


def _is_reserved_for_a_group(directory: str) -> bool:
    """A site may admit only its users' group to `$tmpdir`, and then `nobody` is rightly refused."""
    path = Path(directory).resolve()
    return any(
        status.st_gid != 0 and status.st_mode & (stat.S_IXGRP | stat.S_IXOTH) == stat.S_IXGRP
        for status in map(os.stat, (path, *path.parents))
    )


def _launch_spec(node: NodeConfig, run: RunId) -> LaunchSpec:
    """Leaves out the site's prologues and shell profiles, which may rightly refuse `nobody`."""
    tmpdir = node.config.tmpdir
    script = _SCRIPT if tmpdir and _is_reserved_for_a_group(tmpdir) else _SCRIPT + _TMPDIR_TEST
    nowhere = f"{node.host}:{os.devnull}"
    launch = Launch(
        run=Run(run, (Part(node.host, (0,), memory=_MEMORY),), time.time()),
        job_id=_JOB_ID,
        job_name="health-check",
        parent_id=_JOB_ID,
        owner=_owner(node.home),
        spec=JobSpec(init_dir="/", shells=("/bin/sh",)),
        task=TaskSpec(),
        output_path=nowhere,
        error_path=nowhere,
        queue="",
        first_queue="",
        submit_host=node.host,
        server="",
        kill_delay=0,
        environment="",
    )
    return replace(
        launch_spec_of(node, StartRun(launch, "", script)),
        is_trial=True,
        login=False,
        streams=(FileLocation("", ""),),  # Its output comes back in its obit.
        kept_bytes=300,
        prologues=Hooks(),
        epilogues=Hooks(),
    )
