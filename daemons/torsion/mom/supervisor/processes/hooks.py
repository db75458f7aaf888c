"""Runs prologues and epilogues, and captures their output to be appended to the job's."""

import os
import stat
from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from torsion.model.job.run import Obit, Usage
from torsion.model.job.spec import Environment
from torsion.model.reason_kinds import ReasonKind
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment.hook_fence import HookFence
from torsion.mom.supervisor.files.streams import StreamTexts
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.processes.children import (
    ChildProcess,
    LaunchError,
    execute,
    switch_user,
)
from torsion.mom.supervisor.records.run_record import Account
from torsion.protocol.supervisor import Hooks, LaunchSpec

ROOT_PATH = b"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_MAX_OUTPUT = 256 * 1024
_ABORT = 1
# Root's scripts do not get these variables. The job's name is among their arguments.
_USER_CHOSEN_VARIABLES = (
    b"PBS_O_WORKDIR", b"PBS_O_INITDIR", b"PBS_JOBNAME",
    b"CCP_JOBNAME", b"CCP_STDIN", b"CCP_STDOUT", b"CCP_STDERR",
)  # fmt: skip


class PrologueAborted(LaunchError):
    """The prologue says that this job must not run anywhere."""


def why_untrusted(path: str, owner: int) -> str:
    """Returns why a script may not be run, or an empty string if it may."""
    try:
        status = os.stat(path)
    except OSError as error:
        return error.strerror or "it cannot be read"
    if status.st_uid != owner:
        return f"it belongs to uid {status.st_uid}, not {owner}"
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return "others may write to it"
    return "" if status.st_mode & stat.S_IXUSR else "it is not executable"


class HookRunner:
    def __init__(
        self,
        loop: EventLoop,
        spec: LaunchSpec,
        account: Account,
        variables: Environment,
        cgroups: Mapping[str, str],
    ) -> None:
        self._loop = loop
        self._spec = spec
        self._account = account
        self._variables = variables
        has_fence = spec.denied_devices or any(gpu.devices for gpu in spec.given_gpus)
        self._fence = HookFence(cgroups if has_fence else {})
        self._texts: StreamTexts = (b"", b"")
        self.begun = False
        self.failed_prologue = ""  # This is the path of the site's prologue, if one failed.

    @property
    def has_epilogues(self) -> bool:
        return bool(_present(self._spec.epilogues))

    def take_output(self) -> StreamTexts:
        texts, self._texts = self._texts, (b"", b"")
        return texts

    def run_prologues(self, interrupted: Callable[[], bool]) -> None:
        """Raises LaunchError if a prologue fails. Returns early if it is interrupted."""
        spec = self._spec
        chosen = spec.prologues.chosen, spec.epilogues.chosen
        if all(chosen) and not any(map(os.path.exists, chosen)):
            raise LaunchError(ReasonKind.NO_SUCH_PROLOGUE, name=chosen[0].rpartition(".")[2])
        for path, as_root in _present(spec.prologues):
            self.begun = True
            self._loop.adopt_orphans(False)  # What it leaves running is not the job's.
            arguments = [
                *self._identity(),
                self._requested_resources(),
                spec.queue,
                spec.account,
                spec.script,
            ]
            code, error = self._run(path, as_root, arguments, interrupted)
            if interrupted():
                return
            if code == _ABORT:
                raise PrologueAborted(ReasonKind.PROLOGUE_ABORTED, path=path, error=error)
            if code != 0:
                self.failed_prologue = path if as_root else ""
                kind = ReasonKind.PROLOGUE_FAILED if as_root else ReasonKind.USER_PROLOGUE_FAILED
                raise LaunchError(kind, path=path, error=error)
        self.begun = True

    def run_epilogues(self, session: int, obit: Obit) -> list[str]:
        """Returns a line for the log for each epilogue that failed."""
        spec, failures = self._spec, []
        for path, as_root in reversed(_present(spec.epilogues)):
            arguments = [
                *self._identity(),
                str(session),
                self._requested_resources(),
                _used(obit.usage),
            ]
            arguments += [spec.queue, spec.account, str(obit.exit_status), spec.script]
            code, error = self._run(path, as_root, arguments, lambda: False)
            if code != 0:
                failures.append(f"{path} failed: {error}")
        self._fence.remove(self._loop)
        return failures

    def _identity(self) -> list[str]:
        return [self._spec.job_id, self._account.user, self._account.group, self._spec.job_name]

    def _requested_resources(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self._spec.resources.items())

    def _run(
        self, path: str, as_root: bool, arguments: list[str], interrupted: Callable[[], bool]
    ) -> tuple[int | None, str]:
        """Returns the script's exit code, or None if it has none, and a text for a failure."""
        capture_files = [os.memfd_create("stdout"), os.memfd_create("stderr")]
        child = ChildProcess(
            self._loop, partial(self._execute, path, as_root, arguments, capture_files)
        )
        self._loop.run_until(lambda: child.ended or interrupted(), self._spec.hook_seconds)
        code = child.code
        child.signal()
        out, err = (os.pread(file, _MAX_OUTPUT, 0) for file in capture_files)
        for file in capture_files:
            os.close(file)
        self._texts = (self._texts[0] + out, self._texts[1] + err)
        if child.result.failure:
            return None, str(child.result.failure.figures["error"])
        if code is None:
            return None, f"it ran for more than {self._spec.hook_seconds} s"
        last_line = (err or out).decode(errors="replace").strip().rpartition("\n")[2][:200]
        return code, f"exit status {code}" + (f": {last_line}" if last_line else "")

    def _execute(
        self, path: str, as_root: bool, arguments: list[str], capture_files: list[int], _: object
    ) -> None:
        spec, owner = self._spec, os.geteuid()
        os.dup2(capture_files[0], 1)
        os.dup2(capture_files[1], 2)
        if as_root:
            variables = spec.imposed | {b"PATH": ROOT_PATH}
            for name in _USER_CHOSEN_VARIABLES:
                variables.pop(name, None)
        else:
            kernel.raise_oom_score(kernel.OOM_FIRST)  # It runs outside the job's limits.
            self._fence.enter(spec.denied_devices)
            switch_user(self._account)
            variables = self._variables
            if path in (spec.prologues.own, spec.epilogues.own):
                owner = self._account.uid
        if error := why_untrusted(path, owner):
            raise LaunchError(ReasonKind.CANNOT_EXECUTE, program=path, error=error)
        execute(path, [path, *arguments], variables)


def only_present(hooks: Hooks) -> Hooks:
    """For the members of a series, which need not each look for the scripts that the site lacks."""
    root, user = (tuple(filter(os.path.exists, paths)) for paths in (hooks.root, hooks.user))
    return replace(hooks, root=root, user=user)


def _present(hooks: Hooks) -> list[tuple[str, bool]]:
    """Returns the path of each script that is present, and whether it runs as root."""
    paths = hooks.root + hooks.user
    found = (
        [(path, path in hooks.root) for path in paths if os.access(path, os.F_OK)] if paths else []
    )
    return [*found, (hooks.own, False)] if hooks.own else found


def _used(usage: Usage) -> str:
    cput, walltime = (
        f"{int(seconds) // 3600:02d}:{int(seconds) // 60 % 60:02d}:{int(seconds) % 60:02d}"
        for seconds in (usage.cput, usage.walltime)
    )
    return f"cput={cput},mem={usage.mem >> 10}kb,vmem={usage.vmem >> 10}kb,walltime={walltime}"
