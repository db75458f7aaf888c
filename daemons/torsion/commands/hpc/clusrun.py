"""clusrun: chooses the nodes and starts the command, then hands over to `clusrun_output`."""

from collections.abc import Callable

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.hpc import options
from torsion.commands.hpc.arguments import job_ids, read, read_all, task_ids, warn, with_slashes
from torsion.commands.hpc.view import subtask_pages
from torsion.commands.programs import Program
from torsion.commands.torque.cluster.paging import node_pages
from torsion.formats.hpc.values import parse_names
from torsion.formats.slurm import hostlists
from torsion.formats.torque.submission.values import parse_choice
from torsion.model.cluster.hostnames import HostNames, natural_order
from torsion.model.cluster.node import Node
from torsion.model.errors import Failure, did_you_mean, listed
from torsion.model.job.ids import TaskRef
from torsion.protocol.client.task_requests import ListSubtasks, RunOnNodes
from torsion.protocol.client.task_views import JobAccepted, Phase

_STATES = ("online", "offline")


def _is_named(node: Node, pattern: str) -> bool:
    return HostNames(f"{node.name}:{alias}" for alias in node.aliases).means(pattern, node.name)


def _is_in_group(node: Node, group: str) -> bool:
    return group.lower() in map(str.lower, node.properties)


def _names(text: str) -> tuple[str, ...]:
    return parse_names(",".join(hostlists.expand(text)) if "[" in text else text)


def _matching(
    nodes: list[Node], arguments: Arguments, flag: str, matches: Callable[[Node, str], bool]
) -> set[str]:
    """A word that matches nothing is refused, since a typo in /exclude would spare no node."""
    names: set[str] = set()
    for word in (word for words in read_all(arguments, flag, _names) for word in words):
        if not (found := {node.name for node in nodes if matches(node, word)}):
            known = (each for node in nodes for each in (node.name, *node.properties))
            raise Failure(f"/{flag[2:]}:{word[:60]} matches no node{did_you_mean(word, known)}")
        names |= found
    return names


async def _in_use_by(call: Call, arguments: Arguments) -> set[str]:
    job, task = arguments.value("--job"), arguments.value("--task")
    if task is None:
        ref = TaskRef(job_ids([job or ""])[0])
    else:
        (ref,) = task_ids([f"{job}.{task}" if job else task], "task")
        if not ref.task:
            raise UsageError(f"/task:{task[:40]} needs its job; write JOB.TASK, or add /job:JOB")
    query = ListSubtasks(ref.job, ref.task, ref.sub, (Phase.RUNNING,))
    runs = [run async for page in subtask_pages(call, query) for run in page.subtasks]
    if not runs:
        raise Failure(f"nothing of that is running in job {ref.job.number}, so it has no nodes")
    return {node for run in runs for node in run.nodes}


async def _chosen(call: Call, arguments: Arguments) -> tuple[str, ...]:
    """Returns the nodes to run on. Each option narrows the choice."""
    if arguments.switch("--all") and "--nodes" in arguments:
        raise UsageError("give /all or /nodes, not both; /exclude leaves some out")
    if arguments.switch("--all") is False and "--nodes" not in arguments:
        raise UsageError("/all:false needs /nodes")
    state = read(arguments, "--nodestate", lambda text: parse_choice(text, *_STATES))
    nodes = [row.node async for page in node_pages(call) for row in page.rows]
    names = {node.name for node in nodes if state in (None, _STATES[node.offline])}
    for flag, matches in (("--nodes", _is_named), ("--nodegroup", _is_in_group)):
        if flag in arguments:
            names &= _matching(nodes, arguments, flag, matches)
    if "--job" in arguments or "--task" in arguments:
        names &= await _in_use_by(call, arguments)
    names -= _matching(nodes, arguments, "--exclude", _is_named)
    if not names:
        raise Failure(f"no node is left to run on, of {listed(node.name for node in nodes)}")
    return tuple(sorted(names, key=natural_order))


async def clusrun(call: Call, arguments: Arguments) -> int:
    definition = await options.definition(call, arguments, arguments.operands)
    directory = arguments.value("--outputdir")
    if directory is not None and not await call.resolve_directory(directory):
        raise Failure(f"/outputdir:{directory[:200]} is not a directory; make it first")
    accepted = await call.ask(RunOnNodes(await _chosen(call, arguments), definition), JobAccepted)
    await warn(call, accepted)
    modes = (each for each in ("sorted", "interleaved") if arguments.switch(f"--{each}"))
    words = [str(accepted.job), directory or "", *modes]
    await call.exec_program(Program.CLUSRUN_OUTPUT, words)


CLUSRUN = Command(
    name="clusrun",
    summary="run a command on many nodes at once",
    operands="COMMAND...",
    description="""\
For operators: runs COMMAND as you, now, on every node or on those chosen, even if they are full or
offline. It prints the last 64 KB of each node's output as that node ends, and then a summary.
Ctrl-C stops the command everywhere. The exit status is 0 if it succeeded on all of them.

COMMAND starts in your home directory. Several words stay one argument each; a single word is a
whole line for bash.""",
    options=(
        Option("--all", "on every node, which is the default"),
        Option("--nodes", "on these, such as node[01-16]; * stands for any letters", "NODE,..."),
        Option("--nodegroup", "on those with any of these properties", "NAME,..."),
        Option("--nodestate", "on those that are online, or offline", "STATE", _STATES),
        Option("--exclude", "not on these", "NODE,..."),
        Option("--job", "on those where this job is running", "JOB"),
        Option("--task", "on those where this task is running", "ID"),
        Option("--sorted", "print the nodes in the order of their names"),
        Option("--interleaved", "begin each line with its node, in place of a heading"),
        Option("--outputdir", "write each node's output to NODE.txt there", "DIRECTORY"),
        Option("--runtime", "stop it after [[DAYS:]HOURS:]MINUTES", "TIME"),
        options.WORKDIR,
        options.ENV,
        options.STDIN,
    ),
    examples=(
        ("clusrun /all /sorted uptime", "Every node's load."),
        ("clusrun /nodes:'gpu*' /interleaved /usr/bin/nvidia-smi -L", "The cards, by node."),
    ),
    run=clusrun,
    options_first=True,
)
COMMANDS = (with_slashes(CLUSRUN),)
