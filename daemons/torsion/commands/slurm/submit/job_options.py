"""The options that describe a job, for sbatch, salloc and srun. Each is known by its long name."""

from collections.abc import Iterator

from torsion.commands.framework.definition import Arguments, Option
from torsion.commands.slurm.conventions import (
    CLUSTERS_OPTION,
    NO_FEDERATION,
    VERSION_OPTION,
    refused,
)
from torsion.formats.slurm.submission.options import Given

_NO_TOPOLOGY = "sockets and cores cannot be chosen; ask with --ntasks and --cpus-per-task"
_NO_BUFFERS = "there are no burst buffers; copy the files in the script"
_BY_FEATURE = "choose nodes by their features, with --constraint"

JOB_OPTIONS = (
    Option("--account -A", "charge this account", "NAME"),
    Option("--begin -b", "start no sooner, such as 16:00 or now+2hours", "TIME"),
    Option("--chdir -D --workdir", "start in this directory, and not the current one", "DIRECTORY"),
    CLUSTERS_OPTION,
    Option("--comment", "a note that listings show", "TEXT"),
    Option("--constraint -C", "the features that each node must have, such as a&(b|c)", "FEATURES"),
    Option("--cpus-per-gpu", "CPUs for each GPU", "COUNT"),
    Option("--cpus-per-task -c", "CPUs for each task", "COUNT"),
    Option(
        "--dependency -d",
        "after, afterany, afterok, afternotok or aftercorr, then :JOB[:JOB...]; or singleton. "
        "With commas all must hold, and with question marks any one",
        "LIST",
        ("afterok:", "afterany:", "afternotok:", "aftercorr:", "after:", "singleton"),
    ),
    Option("--distribution -m", "how srun deals out tasks: block, cyclic or plane=SIZE", "METHOD"),
    Option("--exclude -x", "never use these nodes", "NODES"),
    Option("--exclusive", "take every CPU and GPU of each node", "user", value_optional=True),
    Option("--gid", "run with this one of your groups", "GROUP"),
    Option("--gpu-bind", "which GPUs a task sees: none, per_task:GPUS or single:TASKS", "TYPE"),
    Option("--gpus -G", "GPUs for the whole job", "[TYPE:]COUNT"),
    Option("--gpus-per-node", "GPUs on each node", "[TYPE:]COUNT"),
    Option("--gpus-per-task", "GPUs for each task", "[TYPE:]COUNT"),
    Option(
        "--gres",
        "GPUs on each node, or NAME:AMOUNT of a resource of the site's",
        "gpu[:TYPE][:COUNT]",
    ),
    Option("--gres-flags", "only disable-binding", "disable-binding"),
    Option("--hint", "sets SLURM_HINT; a CPU here is one of the node's slots", "HINT"),
    Option("--hold -H", "wait until scontrol release"),
    Option("--job-name -J", "the job's name", "NAME"),
    Option("--kill-on-invalid-dep", "end the job if its dependency can no longer hold", "yes|no"),
    Option("--licenses -L", "resources that the cluster counts", "NAME[:COUNT],..."),
    Option("--mail-type", "when to send mail: BEGIN, END, FAIL, TIME_LIMIT, ALL...", "LIST"),
    Option("--mail-user", "where to send mail", "ADDRESS"),
    Option("--mem", "memory on each node, in megabytes or with a unit; 0 for all of it", "SIZE"),
    Option("--mem-per-cpu", "memory for each CPU", "SIZE"),
    Option("--mem-per-gpu", "memory for each GPU", "SIZE"),
    Option("--mincpus", "the least CPUs on each node", "COUNT"),
    Option("--nice", "lower the job's priority by this much (100)", "AMOUNT", value_optional=True),
    Option(
        "--no-kill -k", "go on if a node other than the first fails", "off", value_optional=True
    ),
    Option("--nodefile -F", "like --nodelist, with the names in a file", "FILE"),
    Option("--nodelist -w", "use these nodes, such as n[1-4]", "NODES"),
    Option("--nodes -N", "how many nodes", "LEAST[-MOST]"),
    Option("--ntasks -n", "how many tasks", "COUNT"),
    Option("--ntasks-per-core", "the most tasks on a core", "COUNT"),
    Option("--ntasks-per-gpu --ntasks-per-tres", "tasks for each GPU", "COUNT"),
    Option("--ntasks-per-node --tasks-per-node", "tasks on each node", "COUNT"),
    Option("--overcommit -O", "let a node's tasks share the CPUs of one"),
    Option("--oversubscribe -s", "let other jobs use the rest of each node, as is the default"),
    Option("--partition -p", "the queue, or the first of a list that takes the job", "NAME"),
    Option("--qos -q", "the service level", "NAME"),
    Option("--quiet -Q", "print nothing but errors"),
    Option("--reservation", "run in this reservation", "NAME"),
    Option(
        "--signal",
        "signal the job's steps, or with B: its script, before the time limit (60 s)",
        "[B:]SIGNAL[@SECONDS]",
    ),
    Option("--threads-per-core", "sets SLURM_THREADS_PER_CORE", "COUNT"),
    Option("--time -t", "the time limit: MINUTES, HH:MM:SS or DAYS-HH[:MM[:SS]]", "TIME"),
    Option("--time-min", "the least time that would do; the job gets all of --time", "TIME"),
    Option("--uid", "submit for this user (root on a server host only)", "USER"),
    Option("--use-min-nodes", "take only the least of a range of nodes"),
    Option("--verbose -v", "print warnings even if stderr is not a terminal"),
    VERSION_OPTION,
    Option("--wait-all-nodes", "a job always starts once all its nodes are ready", "0|1"),
    Option("--wckey", "the job's project", "NAME"),
    refused("--acctg-freq", "the node decides how often it measures a job", "LIST"),
    refused("--bb", _NO_BUFFERS, "SPEC"),
    refused("--bbf", _NO_BUFFERS, "FILE"),
    refused("--cluster-constraint", NO_FEDERATION, "LIST"),
    refused("--container", "start the container in the script", "PATH"),
    refused("--contiguous", "name the nodes with --nodelist"),
    refused("--core-spec -S", "no cores are set aside for the system", "COUNT"),
    refused("--cores-per-socket", _NO_TOPOLOGY, "COUNT"),
    refused("--cpu-freq", "the speed of the CPUs is not set", "SPEED"),
    refused("--deadline", "no time of completion is promised; ask for a reservation", "TIME"),
    refused("--delay-boot", "nodes are not restarted for a job", "MINUTES"),
    refused("--extra-node-info -B", _NO_TOPOLOGY, "S:C:T"),
    refused("--gpu-freq", "the speed of the GPUs is not set", "SPEED"),
    refused("--gpus-per-socket", "ask with --gpus-per-node", "COUNT"),
    refused("--mcs-label", "for nodes of your own, use --exclusive", "LABEL"),
    refused("--mem-bind", "bind memory in the script, with numactl", "TYPE"),
    refused("--network", _BY_FEATURE, "TYPE"),
    refused("--ntasks-per-socket", _NO_TOPOLOGY, "COUNT"),
    refused("--power", "power is not managed", "FLAGS"),
    refused("--prefer", "require the features with --constraint, or leave it out", "FEATURES"),
    refused("--priority", "change the priority with --nice", "VALUE"),
    refused("--profile", "sacct and seff show what a job used", "LIST"),
    refused("--reboot", "nodes are not restarted for a job"),
    refused("--sockets-per-node", _NO_TOPOLOGY, "COUNT"),
    refused("--spread-job", "ask with --nodes and --ntasks-per-node"),
    refused("--switches", _BY_FEATURE, "COUNT"),
    refused("--thread-spec", "no threads are set aside for the system", "COUNT"),
    refused("--tmp", f"disk space is not set aside; {_BY_FEATURE}", "SIZE"),
)


def given_in(arguments: Arguments, where: str = "") -> Iterator[Given]:
    return (Given(flag.removeprefix("--"), value, where) for flag, value in arguments.options)
