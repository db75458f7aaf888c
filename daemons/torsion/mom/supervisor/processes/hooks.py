"""Prologues and epilogues. Their output is caught, and the job's owner adds it to the job's."""

import os
import stat
from collections.abc import Callable, Iterator
from functools import partial

from torsion.model.job.run import Obit, Usage
from torsion.model.job.spec import Environment
from torsion.model.reason_kinds import ReasonKind
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.files.streams import Texts
from torsion.mom.supervisor.loop import Loop
from torsion.mom.supervisor.processes.children import Child, LaunchError, become, execute
from torsion.mom.supervisor.run_record import Account
from torsion.protocol.supervisor import Hooks, LaunchSpec

ROOT_PATH = b"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_MOST_OUTPUT = 256 * 1024
_ABORT = 1
# Kept from root's scripts, which get the job's name among their arguments.
_USERS_WORDS = (
    b"PBS_O_WORKDIR", b"PBS_O_INITDIR", b"PBS_JOBNAME",
    b"CCP_JOBNAME", b"CCP_STDIN", b"CCP_STDOUT", b"CCP_STDERR",
)  # fmt: skip


class Aborted(LaunchError):
    """The prologue says that this job must not run anywhere."""


def distrust(path: str, owner: int) -> str:
    """Why a script may not be run; empty if it may."""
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
        self, loop: Loop, plan: LaunchSpec, account: Account, variables: Environment
    ) -> None:
        self._loop = loop
        self._plan = plan
        self._account = account
        self._variables = variables
        self._texts: Texts = (b"", b"")
        self.begun = False
        self.failed_prologue = ""  # the path of one of root's

    @property
    def has_epilogues(self) -> bool:
        return any(_present(self._plan.epilogues))

    def take_output(self) -> Texts:
        texts, self._texts = self._texts, (b"", b"")
        return texts

    def prologues(self, interrupted: Callable[[], bool]) -> None:
        """Raises Trouble, or returns early if interrupted."""
        plan = self._plan
        chosen = plan.prologues.chosen, plan.epilogues.chosen
        if all(chosen) and not any(map(os.path.exists, chosen)):
            raise LaunchError(ReasonKind.NO_SUCH_PROLOGUE, name=chosen[0].rpartition(".")[2])
        for path, as_root in _present(plan.prologues):
            self.begun = True
            arguments = [*self._identity(), self._asked(), plan.queue, plan.account, plan.script]
            code, error = self._run(path, as_root, arguments, interrupted)
            if interrupted():
                return
            if code == _ABORT:
                raise Aborted(ReasonKind.PROLOGUE_ABORTED, path=path, error=error)
            if code != 0:
                self.failed_prologue = path if as_root else ""
                kind = ReasonKind.PROLOGUE_FAILED if as_root else ReasonKind.USER_PROLOGUE_FAILED
                raise LaunchError(kind, path=path, error=error)
        self.begun = True

    def epilogues(self, session: int, obit: Obit) -> list[str]:
        """What went wrong, for the log."""
        plan, remarks = self._plan, []
        for path, as_root in reversed(list(_present(plan.epilogues))):
            arguments = [*self._identity(), str(session), self._asked(), _used(obit.usage)]
            arguments += [plan.queue, plan.account, str(obit.exit_status), plan.script]
            code, error = self._run(path, as_root, arguments, lambda: False)
            if code != 0:
                remarks.append(f"{path} failed: {error}")
        return remarks

    def _identity(self) -> list[str]:
        return [self._plan.job_id, self._account.user, self._account.group, self._plan.job_name]

    def _asked(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self._plan.resources.items())

    def _run(
        self, path: str, as_root: bool, arguments: list[str], interrupted: Callable[[], bool]
    ) -> tuple[int | None, str]:
        """The script's exit code, if it got as far as one, and words for a failure."""
        caught = [os.memfd_create("stdout"), os.memfd_create("stderr")]
        child = Child(self._loop, partial(self._execute, path, as_root, arguments, caught))
        self._loop.until(lambda: child.ended or interrupted(), self._plan.hook_seconds)
        child.signal()
        out, err = (os.pread(file, _MOST_OUTPUT, 0) for file in caught)
        for file in caught:
            os.close(file)
        self._texts = (self._texts[0] + out, self._texts[1] + err)
        if child.outcome.trouble:
            return None, str(child.outcome.trouble.figures["error"])
        if child.code is None:
            return None, f"it ran for more than {self._plan.hook_seconds} s"
        said = (err or out).decode(errors="replace").strip().rpartition("\n")[2][:200]
        return child.code, f"exit status {child.code}" + (f": {said}" if said else "")

    def _execute(
        self, path: str, as_root: bool, arguments: list[str], caught: list[int], _: object
    ) -> None:
        plan, owner = self._plan, os.geteuid()
        os.dup2(caught[0], 1)
        os.dup2(caught[1], 2)
        if as_root:
            variables = plan.imposed | {b"PATH": ROOT_PATH}
            for name in _USERS_WORDS:
                variables.pop(name, None)
        else:
            kernel.raise_oom_score(kernel.OOM_FIRST)  # it runs outside the job's limits
            become(self._account)
            variables = self._variables
            if path in (plan.prologues.own, plan.epilogues.own):
                owner = self._account.uid
        if error := distrust(path, owner):
            raise LaunchError(ReasonKind.CANNOT_EXECUTE, program=path, error=error)
        execute(path, [path, *arguments], variables)


def _present(hooks: Hooks) -> Iterator[tuple[str, bool]]:
    """Each script, and whether it runs as root."""
    yield from ((path, True) for path in hooks.root if os.access(path, os.F_OK))
    yield from ((path, False) for path in hooks.user if os.access(path, os.F_OK))
    if hooks.own:
        yield hooks.own, False


def _used(usage: Usage) -> str:
    cput, walltime = (
        f"{int(seconds) // 3600:02d}:{int(seconds) // 60 % 60:02d}:{int(seconds) % 60:02d}"
        for seconds in (usage.cput, usage.walltime)
    )
    return f"cput={cput},mem={usage.mem >> 10}kb,vmem={usage.vmem >> 10}kb,walltime={walltime}"
