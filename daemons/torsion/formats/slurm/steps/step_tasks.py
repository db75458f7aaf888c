"""Works out srun's tasks from what its step was given: their ranks, variables, cores and files."""

import os.path
import re
from collections.abc import Iterator, Mapping
from itertools import accumulate

from torsion.formats.slurm import hostlists, variables
from torsion.formats.slurm.steps import step_options
from torsion.formats.slurm.submission.filenames import NO_INDEX
from torsion.formats.slurm.submission.geometry import number_of
from torsion.formats.slurm.submission.options import Options
from torsion.model.job.naming import MEMBERS_PER_NUMBER
from torsion.model.job.spec import Environment
from torsion.model.record import Record
from torsion.protocol.attach import Attach
from torsion.protocol.step_agent import MpiWorld, StartProcesses, StepProcess
from torsion.protocol.steps import StepMembership, StepOpened, StepRequest, StepShare

# These describe the step, the rank or the session that calls srun.
_NOT_PASSED_ON = re.compile(rb"PMI_\w+|PMIX_(?!MCA)\w+|SLURM_STEP\w+|MPI_LOCAL\w+")
_PATTERN = re.compile(r"%([0-9]{0,2})([%AaJjNnstux])")
_STREAMS = ("input", "output", "error")


class StepPlan(Record, frozen=True):
    """What srun was asked to run."""

    options: Options
    argv: tuple[bytes, ...]
    directory: bytes
    user: str
    umask: int
    soft_limits: dict[str, int]
    programs: list[tuple[str, list[str]]] = []  # from the file of --multi-prog


def ranks_by_node(shares: tuple[StepShare, ...], distribution: str) -> list[list[int]]:
    counts = [share.processes for share in shares]
    if not (dealt := re.match("cyclic|plane=([1-9][0-9]{0,8})", distribution)):
        ends = accumulate(counts)
        return [list(range(end - count, end)) for end, count in zip(ends, counts, strict=True)]
    size, rank = int(dealt[1] or 1), 0
    ranks: list[list[int]] = [[] for _ in shares]
    while rank < sum(counts):
        for own, count in zip(ranks, counts, strict=True):
            taken = min(size, count - len(own))
            own += range(rank, rank + taken)
            rank += taken
    return ranks


def is_per_task(pattern: str) -> bool:
    """Whether each node or task has a file of its own. Any other file is opened by srun itself."""
    return "\\" not in pattern and any(each[2] in "Nnt" for each in _PATTERN.finditer(pattern))


def names_a_file(value: str) -> bool:
    return value.lower() not in ("", "all", "none", "-") and not value.isdecimal()


class StepTasks:
    def __init__(
        self,
        plan: StepPlan,
        job: int,
        opened: StepOpened,
        request: StepRequest,
        environment: Mapping[bytes, bytes],
    ) -> None:
        """`job` is the number in SLURM_JOB_ID."""
        self._plan = plan
        self._options = plan.options
        self._job = job
        self._opened = opened
        self._request = request
        self._environment = environment
        of_job = {given.name: given.value for given in step_options.inherited(environment)}
        method = (of_job | plan.options).get("distribution", "")
        self._ranks = ranks_by_node(opened.shares, method)
        self.count = sum(map(len, self._ranks))
        self._has_world = self.count > 1 or plan.options.get("mpi", "none") != "none"

    def starts(
        self, launcher_address: str, terminal: tuple[int, int] | None = None
    ) -> dict[str, StartProcesses]:
        options, number, shares = self._options, self._opened.number, self._opened.shares
        world = None
        if self._has_world:
            ranks = {s.node: tuple(r) for s, r in zip(shares, self._ranks, strict=True)}
            world = MpiWorld(f"torsion.{self._job}.{number}", ranks, options.get("mpi") != "none")
        passed_on, of_step = self._passed_on(), self._step_variables(launcher_address)
        return {
            share.node: StartProcesses(
                number,
                self._attach(index, passed_on, of_step),
                tuple(self._processes(index, terminal)),
                by_line=self.count > 1 and "unbuffered" not in options,
                append=options.get("open-mode") == "append",
                world=world,
            )
            for index, share in enumerate(shares)
        }

    def path_of(self, pattern: str, node: int = 0, rank: int = 0) -> bytes:
        array, member = divmod(self._job, MEMBERS_PER_NUMBER)
        step, job_name = self._opened.number, self._environment.get(b"SLURM_JOB_NAME", b"")
        numbers = {"A": array or self._job, "a": member if array else NO_INDEX, "n": node}
        numbers |= {"J": self._job, "j": self._job, "s": step, "t": rank}
        texts = {"%": "%", "N": self._opened.shares[node].node, "u": self._plan.user}
        texts["x"] = self._options.get("job-name") or os.fsdecode(job_name)

        def filled(found: re.Match[str]) -> str:
            if (letter := found[2]) in texts:
                return texts[letter]
            padded = str(numbers[letter]).zfill(min(int(found[1] or 0), 10))
            return f"{padded}.{step}" if letter == "J" else padded

        path = pattern.replace("\\", "") if "\\" in pattern else _PATTERN.sub(filled, pattern)
        return os.path.join(self._plan.directory, os.fsencode(path))

    def _passed_on(self) -> Environment:
        own = {k: v for k, v in self._environment.items() if not _NOT_PASSED_ON.fullmatch(k)}
        own.pop(b"TORSION_RUN", None)  # The variables of the job are not to be dropped.
        return variables.exported(own, self._options.get("export", ""))[0]

    def _step_variables(self, launcher_address: str) -> Environment:
        options, shares, number = self._options, self._opened.shares, self._opened.number
        nodes = hostlists.compress(share.node for share in shares)
        per_node = hostlists.repeated(share.processes for share in shares)
        found: dict[str, object] = {
            **dict.fromkeys(("JOB_ID", "JOBID"), self._job),
            **dict.fromkeys(("STEP_ID", "STEPID"), number),
            **dict.fromkeys(("LAUNCH_NODE_IPADDR", "SRUN_COMM_HOST"), launcher_address),
            "STEP_NODELIST": nodes,
            "STEP_NUM_NODES": len(shares),
            "STEP_NUM_TASKS": self.count,
            "STEP_TASKS_PER_NODE": per_node,
            "UMASK": f"{self._plan.umask:04o}",
        }
        if "preserve-env" not in options:
            found |= {"NTASKS": self.count, "NPROCS": self.count, "NNODES": len(shares)}
            found["TASKS_PER_NODE"] = per_node
        if b"SLURM_NODELIST" not in self._environment:  # Open MPI knows a step by this.
            found["NODELIST"] = nodes
        if "cpus-per-task" in options:
            found["CPUS_PER_TASK"] = shares[0].slots_each
        return _named(found)

    def _attach(self, index: int, passed_on: Environment, of_step: Environment) -> Attach:
        plan, options, share = self._plan, self._options, self._opened.shares[index]
        of_node: dict[str, object] = {"NODEID": index, "GTIDS": _joined(self._ranks[index])}
        if self._is_exact:
            of_node["CPUS_ON_NODE"] = len(share.slots)
        if share.gpus:
            of_node["GPUS_ON_NODE"] = len(share.gpus)
        step = StepMembership(
            self._opened.number,
            share.processes,
            len(share.slots),
            len(share.gpus),
            share.memory,
            seconds=min(number_of(options, "time") * 60, (1 << 24) - 1),
            ends_whole=True,
            only_gpus=() if _wants_no_gpus(options) else share.gpus or None,
        )
        return Attach(
            plan.argv,
            variables=passed_on,
            step=step,
            name=options.get("job-name", ""),
            directory=plan.directory,
            imposed=of_step | _named(of_node) | {b"SLURMD_NODENAME": share.node.encode()},
            only_own_variables=True,
            umask=plan.umask,
            soft_limits=plan.soft_limits,
            pid_variable=b"SLURM_TASK_PID",
            searches_directory=True,
            # With this variable Open MPI looks for a PMIx server, and without it runs as one rank.
            hidden_from_mpi=b"" if self._has_world else b"SLURM_STEP_ID",
        )

    @property
    def _is_exact(self) -> bool:
        return any(name in self._options for name in ("exact", "exclusive", "cpus-per-task"))

    def _processes(self, index: int, terminal: tuple[int, int] | None) -> Iterator[StepProcess]:
        options, share = self._options, self._opened.shares[index]
        width = len(str(self.count - 1))
        for local, rank in enumerate(self._ranks[index]):
            source = options.get("input", "all").lower()
            has_terminal = terminal is not None and rank == 0
            argv = step_options.program_of(self._plan.programs, rank) if self._plan.programs else ()
            files = [self._file(stream, index, rank) for stream in _STREAMS]
            if terminal and not has_terminal:
                files = [os.fsencode(os.devnull)] * 3
            gpus = self._gpus(share, local)
            own = {"PROCID": rank, "LOCALID": local} | (
                {"STEP_GPUS": _joined(gpus)} if gpus else {}
            )
            yield StepProcess(
                rank,
                slot=rank,
                pinned_slots=self._pinned(share, local),
                gpus=gpus,
                imposed=_named(own),
                label=b"%*d: " % (width, rank) if "label" in options else b"",
                reads_input=has_terminal or not (files[0] or source == "none"),
                terminal=terminal if has_terminal else None,
                files=(files[0], files[1], files[2]),
                argv=tuple(map(os.fsencode, argv)),
            )

    def _file(self, stream: str, node: int, rank: int) -> bytes:
        """Returns an empty path if the task's stream is srun's own."""
        value = self._options.get(stream, "")
        if stream == "error" and not value:
            value = self._options.get("output", "")
        if value.lower() == "none" or (value.isdecimal() and value.lstrip("0") != str(rank or "")):
            return os.fsencode(os.devnull)
        return self.path_of(value, node, rank) if is_per_task(value) else b""

    def _pinned(self, share: StepShare, local: int) -> tuple[int, ...]:
        asked = set(self._options.get("cpu-bind", "").split(",")) - {
            "",
            "v",
            "q",
            "verbose",
            "quiet",
        }
        slots = tuple(share.slots)
        if "whole" in self._options or not slots:
            return ()
        if any(each.startswith(("no", "socket", "ldom")) for each in asked):
            return slots if self._is_exact else ()
        if asked or self._is_exact or self._request.slots_each > 1 or share.is_whole_part:
            return _in_turn(slots, local * share.slots_each, share.slots_each)
        return ()

    def _gpus(self, share: StepShare, local: int) -> tuple[int, ...] | None:
        """Returns None if the task sees all of the job's GPUs on its node."""
        options = self._options
        kind, _, number = options.get("gpu-bind", "").removeprefix("verbose,").partition(":")
        if _wants_no_gpus(options):
            return ()
        gpus = share.gpus or share.gpus_of_part
        each = int(number) if kind == "per_task" else self._request.gpus_each
        sharing = int(number) if kind == "single" else number_of(options, "ntasks-per-gpu")
        if not gpus or kind == "none" or not (each or sharing):
            return share.gpus or None
        first = local * each if each else local // sharing
        return _in_turn(gpus, first, each or 1)


def _wants_no_gpus(options: Options) -> bool:
    return options.get("gres", "").lower() == "none"


def _in_turn(items: tuple[int, ...], first: int, count: int) -> tuple[int, ...]:
    """Goes round again if there are more tasks than items."""
    return tuple(sorted(items[(first + n) % len(items)] for n in range(min(count, len(items)))))


def _named(values: Mapping[str, object]) -> Environment:
    return {f"SLURM_{name}".encode(): str(value).encode() for name, value in values.items()}


def _joined(numbers: list[int] | tuple[int, ...]) -> str:
    return ",".join(map(str, numbers))
