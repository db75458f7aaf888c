"""srun: runs a program as a step of the caller's job, or of a job that it submits for that."""

import os.path
from collections.abc import Mapping

import msgspec

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import options_of
from torsion.commands.programs import Program
from torsion.commands.slurm.conventions import SLURM, refused, variable
from torsion.commands.slurm.submit import salloc, srun_program, submission
from torsion.commands.slurm.submit.job_options import JOB_OPTIONS, given_in
from torsion.commands.slurm.submit.srun_program import Invocation, TargetJob
from torsion.commands.steps import in_relay
from torsion.commands.torque.node.remote_exec import locate_part
from torsion.formats.slurm import hostlists, ids
from torsion.formats.slurm.errors import BAD_OPTION_STATUS, SlurmError
from torsion.formats.slurm.steps import step_options
from torsion.formats.slurm.steps.step_tasks import StepPlan, StepTasks
from torsion.formats.slurm.submission import options
from torsion.formats.slurm.submission.options import Options
from torsion.model.errors import Refused
from torsion.model.job.job import JobState
from torsion.model.job.naming import member_number_of
from torsion.protocol.client.node_queries import Locate, RunLocation
from torsion.protocol.client.replies import JobListing
from torsion.protocol.client.requests import AskRun, ListJobs

_CONFIGURATION_BYTES = 60_000
_NODE_FILE_BYTES = 64 << 20
_ONLY_FOR_A_JOB = ("begin", "dependency", "hold", "signal")
# With any of these, srun stands between the task and its own streams, or must keep the time.
_NEEDS_A_DRIVER = ("label", "input", "output", "error", "pty", "multi-prog", "immediate")


async def srun(call: Call, arguments: Arguments) -> int:
    in_job = "--jobid" in arguments or _is_in_a_job(call.environment)
    chosen = _options(call, arguments, in_job)
    if chosen.get("mpi") == "list":
        await call.out("MPI plugin types are...\n")
        await call.out("".join(f"\t{name}\n" for name in step_options.MPI_TYPES))
        return 0
    chosen |= await submission.hosts_in_files(call, chosen)
    plan = await _plan(call, chosen, arguments.operands)
    if not in_job:
        name = {"job-name": os.path.basename(arguments.operands[0]) or "srun"}
        job_id = await salloc.submit_allocation(
            call, name | chosen, arguments, "Unable to allocate resources"
        )
        await _hand_over(call, Invocation(plan, own_job=job_id))
    if unusable := [name for name in _ONLY_FOR_A_JOB if name in chosen]:
        cause = "give it to sbatch or salloc"
        raise SlurmError(f"--{unusable[0]} is not supported for a step inside a job", cause)
    target = await _target(call, chosen.get("jobid") or variable(call, "SLURM_JOB_ID"))
    is_plain = chosen.get("mpi", "none") == "none" and chosen.keys().isdisjoint(_NEEDS_A_DRIVER)
    if target.first.direct and is_plain:
        await _run_in_relay(call, plan, target)
    return await _hand_over(call, Invocation(plan, target))


def _is_in_a_job(environment: Mapping[bytes, bytes]) -> bool:
    is_qsubs = b"TORSION_RUN" in environment and b"PBS_JOBID" in environment
    return is_qsubs or bool(environment.get(b"SLURM_JOB_ID"))


def _options(call: Call, arguments: Arguments, in_job: bool) -> Options:
    known, variables = options_of(SRUN), [*step_options.from_environment(call.environment, in_job)]
    for given in variables:
        if (option := known.get(f"--{given.name}")) and option.refused:
            phrase = f"{given.where}: --{given.name} is not supported"
            raise SlurmError(phrase, option.help, BAD_OPTION_STATUS)
    sources = (map(step_options.checked, each) for each in (variables, given_in(arguments)))
    chosen = options.read(*sources)
    if "arbitrary" in chosen.get("distribution", ""):
        raise SlurmError("--distribution=arbitrary is not supported", "use block, cyclic or plane")
    return chosen


async def _plan(call: Call, chosen: Options, words: tuple[str, ...]) -> StepPlan:
    if not words:
        raise SlurmError("srun: fatal: No command given to execute.", bare=True)
    if ":" in words and any(word.startswith("-") for word in words[words.index(":") :][1:2]):
        raise SlurmError("heterogeneous steps are not supported", "use --multi-prog")
    programs = []
    if "multi-prog" in chosen:
        try:
            data = await call.read_file(words[0], _CONFIGURATION_BYTES + 1)
        except OSError as error:
            phrase = f"Unable to open configuration file {words[0]}"
            raise SlurmError(phrase, error.strerror or "") from None
        listed = step_options.programs_in(data.decode("utf-8-sig", errors="replace"), words[0])
        if not listed or len(data) > _CONFIGURATION_BYTES:
            raise SlurmError(f"{words[0]} must have 1 to {_CONFIGURATION_BYTES} bytes of programs")
        programs = [(ranks, [*command, *words[1:]]) for ranks, command in listed]
    try:
        msgspec.msgpack.encode(chosen)
    except UnicodeEncodeError:
        raise SlurmError("an option is not valid UTF-8", "rename what it names") from None
    return StepPlan(
        options=chosen,
        argv=tuple(map(os.fsencode, words)),
        directory=os.fsencode(
            os.path.normpath(os.path.join(call.directory, chosen.get("chdir", "")))
        ),
        user=call.caller.user,
        umask=call.umask,
        soft_limits=await submission.limits_of(call, chosen),
        programs=programs,
    )


async def _target(call: Call, typed: str) -> TargetJob:
    """Inside the job itself this needs no server, so that steps start while that is away."""
    own = variable(call, "TORSION_RUN").split(".")
    try:
        wanted = ids.parse(typed) if typed else None
        if len(own) == 4 and (not wanted or _is_run_of(wanted, own)):
            return await _own_job(call, int(own[0]), wanted)
    except (ValueError, KeyError, OSError) as error:
        raise SlurmError(f"Invalid job id {typed[:60]}", str(error)) from None
    if not wanted:
        raise SlurmError("Invalid job id", "--jobid is empty; give the id of a running job")
    number = member_number_of(wanted.number, wanted.member)
    page = await call.ask(ListJobs((wanted.ref,)), JobListing)
    phrase = f"Unable to confirm allocation for job {number}"
    advice = f"check --jobid and SLURM_JOB_ID, which must name a running job of {call.caller.user}"
    if not page.rows:
        raise SlurmError(f"{phrase}: Invalid job id specified", advice)
    row = page.rows[0]
    if row.job.owner.user != call.caller.user:
        raise SlurmError(
            f"Unable to create step for job {number}: Access/permission denied", advice
        )
    if row.state is not JobState.RUNNING or not row.run:
        state = (
            "Job/step already completing or completed" if row.run else "Job is pending execution"
        )
        raise SlurmError(f"{phrase}: {state}", advice)
    try:
        first = await call.ask(AskRun(wanted.ref, Locate()), RunLocation)
    except Refused as refusal:
        raise SlurmError(phrase, refusal.detail) from None
    return TargetJob(number, first, hostlists.compress(part.node for part in row.run.parts))


def _is_run_of(wanted: ids.JobId, run: list[str]) -> bool:
    return wanted.number == int(run[0]) and wanted.member in (None, int(run[2]))


async def _own_job(call: Call, number: int, wanted: ids.JobId | None) -> TargetJob:
    names = ("NODE", "NODE_HOME", "RUN", "LOCAL_NODES", "FIRST_NODE")
    own = {f"TORSION_{name}": variable(call, f"TORSION_{name}") for name in names}
    first = locate_part(own["TORSION_FIRST_NODE"] or own["TORSION_NODE"], own)
    nodes = variable(call, "SLURM_JOB_NODELIST")
    if path := variable(call, "PBS_NODEFILE"):
        lines = (await call.read_file(path, _NODE_FILE_BYTES)).decode().split()
        nodes = hostlists.compress(dict.fromkeys(lines))
    number = member_number_of(number, wanted.member if wanted else None)
    return TargetJob(number, first, nodes or first.node, is_callers=True)


async def _run_in_relay(call: Call, plan: StepPlan, target: TargetJob) -> None:
    """Returns only if the step is not one task that can start at once on this machine."""
    asked = srun_program.requests_for(plan, target, call.environment)[0]
    if asked.request.processes != 1 or plan.options.get("nodes", "1-1") != "1-1":
        return
    if not isinstance(call, in_relay.StepRelay):
        return
    if opened := await in_relay.open_at_once(call, target.first, asked):
        for warning in srun_program.warnings_for(plan, target, call.environment):
            await call.err("" if "quiet" in plan.options else f"srun: {warning}\n")
        tasks = StepTasks(plan, target.number, opened, asked.request, call.environment)
        (start,) = tasks.starts(srun_program.LOOPBACK).values()
        words = [srun_program.REPORT, f"{target.number}.{opened.number}", target.first.node]
        attach = start.attach_of(start.processes[0])
        await in_relay.run(call, target.first, attach, Program.SRUN, words)


async def _hand_over(call: Call, invocation: Invocation) -> int:
    await call.exec_program(Program.SRUN, [msgspec.msgpack.encode(invocation).hex()])


_OWN_MEANING = ("--exclusive", "--distribution", "--job-name", "--time")
_IN_THE_SCRIPT = "run it in the task's own script"

SRUN = Command(
    name="srun",
    summary="run a program as a job's step, as on Slurm",
    operands="PROGRAM [ARGUMENT...]",
    description="""\
Runs copies of PROGRAM, called tasks, on the nodes of the job that you are in. Outside a job, it
submits one for the purpose, waits for it to start, and ends it afterwards. Inside a job, options
such as --partition and --account have been settled by the job.

Each task has your variables and directory, and its own SLURM_PROCID. The tasks of a program that
uses MPICH or Open MPI form one MPI world. srun passes on its stdin and its signals, and shows the
tasks' output.

Steps that run side by side share out the job's CPUs, and the GPUs and memory that they ask for. A
step waits until its share is free.

In the name of a file, %j is the job's id, %s the step's number, %t the task's rank and %N its node.

The exit status is the highest of the tasks', or 128 plus the signal that ended one.""",
    options=(
        *(option for option in JOB_OPTIONS if option.flag not in _OWN_MEANING),
        Option("--cpu-bind --cpu_bind", "pin each task to its own cores, or not", "cores|none"),
        Option("--disable-status -X --quit-on-interrupt", "pass on Ctrl-C at once, as always"),
        Option(
            "--distribution -m", "how ranks are dealt out: block, cyclic or plane=SIZE", "METHOD"
        ),
        Option("--error -e", "the file for stderr, if it is not that for stdout", "PATTERN"),
        Option("--exact", "use only the CPUs that the step asks for"),
        Option(
            "--exclusive",
            "inside a job, like --exact; otherwise take whole nodes",
            "user",
            value_optional=True,
        ),
        Option("--export", "ALL, NONE, or [ALL,]NAME[=VALUE],...", "VARIABLES"),
        Option("--help -h --usage", "show this help"),
        salloc.IMMEDIATE,
        Option("--input -i", "a file for stdin, or all, none or the rank that gets it", "PATTERN"),
        Option("--job-name -J", "the name of the step, and of a job that srun submits", "NAME"),
        Option("--jobid", "run in this job of yours, from anywhere", "JOB"),
        Option("--kill-on-bad-exit -K", "end the step if a task fails", "0|1", value_optional=True),
        Option("--label -l", "begin each line of output with its task's rank"),
        Option(
            "--mpi", "pmi2, pmix, none or list; several tasks form a world with any of them", "TYPE"
        ),
        Option("--multi-prog", "PROGRAM is a file whose lines each have ranks and their command"),
        Option("--open-mode", "what to do with an output file that exists", "append|truncate"),
        Option("--output -o", "a file for stdout, or all, none or the rank to show", "PATTERN"),
        Option("--overlap", "share CPUs, GPUs and memory with other steps, and do not wait"),
        Option("--preserve-env -E", "leave SLURM_NTASKS and SLURM_NNODES as they are"),
        Option(
            "--propagate",
            "which of your resource limits the tasks get (ALL)",
            "LIMITS",
            value_optional=True,
        ),
        Option("--pty", "give task 0 a terminal, and discard the other tasks' output"),
        Option("--relative -r", "leave out this many of the job's first nodes", "COUNT"),
        Option("--time -t", "the time limit of the step, and of a job that srun submits", "TIME"),
        Option("--unbuffered -u", "pass on output at once, and not line by line"),
        Option("--wait -W", "end the step this long after its first task has ended", "SECONDS"),
        Option("--whole", "let each task use all of the job's cores on its node"),
        refused("--accel-bind", "use --gpu-bind", "TYPE"),
        Option(
            "--bcast", "copy the program with srun cp", "PATH", refused=True, value_optional=True
        ),
        refused("--epilog", "run it after srun", "PROGRAM"),
        refused("--het-group", "heterogeneous jobs are not supported", "GROUP"),
        refused("--no-allocate -Z", "every step belongs to a job"),
        refused("--prolog", "run it before srun", "PROGRAM"),
        refused("--resv-ports", "ports are not set aside"),
        refused("--slurmd-debug", "torsion why explains a job", "LEVEL"),
        refused("--task-epilog", _IN_THE_SCRIPT, "PROGRAM"),
        refused("--task-prolog", _IN_THE_SCRIPT, "PROGRAM"),
        refused("--test-only", "use sbatch --test-only"),
        refused("--x11", "use qsub -I -X"),
    ),
    examples=(
        ("srun ./mpi_program", "In a job script, run one rank for each of the job's tasks."),
        ("srun -n1 -c4 ./work a & srun -n1 -c4 ./work b & wait", "Run two steps side by side."),
        ("srun -c 2 --pty bash", "Get a shell on a node."),
        ("srun --jobid=41 --overlap --pty bash", "Get a shell inside a running job."),
    ),
    run=srun,
    usage_status=BAD_OPTION_STATUS,
    options_first=True,
    conventions=SLURM,
)
COMMANDS = (SRUN,)
