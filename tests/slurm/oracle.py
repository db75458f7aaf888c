"""Two clusters with the same nodes and partitions, one of Torsion and one of real Slurm.

A test gives both the same shell script, and compares what they print. `PRELUDE` has the functions
that such scripts use to wait.
"""

import itertools
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from difflib import unified_diff

from tests.slurm.real_slurm import slurm_cluster
from tests.support.nodes import cluster_without_profiles

_QMGR = """\
set node node1 properties="fast,ib",gpus=2
set node node2 properties="slow,ib",gpus=2
set server resources_available.matlab=2,keep_completed=300
unset queue batch resources_default.walltime
create queue short queue_type=execution,enabled=true,started=true
set queue short resources_max.walltime=01:00:00,resources_default.neednodes=slow
"""
_NODES = {
    "node1": "CPUs=4 Features=fast,ib Gres=gpu:2 RealMemory={memory}",
    "node2": "CPUs=4 Features=slow,ib Gres=gpu:2 RealMemory={memory}",
}
_SETTINGS = """\
ClusterName={name}
GresTypes=gpu
Licenses=matlab:2
EnforcePartLimits=ALL
KillWait=2
PartitionName=batch Nodes=ALL Default=YES
PartitionName=short Nodes=node2 MaxTime=60
"""
_GRES = "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n"
PRELUDE = """\
exec 2>&1
await() {
    for _ in $(seq 400); do eval "$1" 2>/dev/null && return; sleep 0.05; done
    echo "never: $1"; scancel -Q -u $(id -un); exit
}
await_state() { await "[ \\"\\$(squeue -h -t all -j $1 -o %T | sort -u)\\" = $2 ]"; }
await_end() { await "[ -z \\"\\$(squeue -h -j $1)\\" ]"; }
submit() { sbatch --parsable "$@"; }
"""
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
# The lines on which Torsion adds the cause to Slurm's phrase, and the clock of a long listing.
_OWN_LINES = re.compile(
    r"^(?:s[a-z]+: (?!error|Terminating|unrecognized|invalid|option)|\w{3} \w{3} +\d+ \d\d:).*\n",
    re.MULTILINE,
)


class Side:
    """One of the two clusters. Each script runs in a new directory."""

    def __init__(self, work, env):
        self.work, self.env = work, env | {"TZ": "UTC"}
        self._runs = itertools.count()

    def run(self, script):
        """Returns what the script printed, with its directory as DIR and each time as TIME."""
        directory = self.work / f"run{next(self._runs)}"
        directory.mkdir()
        cleanup = "\nscancel -Q -u $(id -un); await '[ -z \"$(squeue -h)\" ]'"
        printed = subprocess.run(
            ["bash", "-c", PRELUDE + script + cleanup],
            env=self.env | {"PWD": str(directory)},
            cwd=directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        ).stdout
        return _TIME.sub("TIME".ljust(19, "_"), printed.replace(str(directory), "DIR"))


class Oracle:
    def __init__(self, ours, slurm):
        self.ours, self.slurm = ours, slurm

    def run(self, script):
        """Returns what Torsion and what Slurm printed. Both number their next job alike."""
        probe = int(self.slurm.run("submit -H --wrap true"))
        self.ours.run(f"qmgr -c 'set server next_job_number={probe + 1}'")
        with ThreadPoolExecutor() as threads:
            return tuple(threads.map(lambda side: side.run(script), (self.ours, self.slurm)))

    def agree(self, script):
        """Asserts that both print the same, apart from `_OWN_LINES`, and returns Slurm's text."""
        ours, theirs = self.run(script)
        lines = (_OWN_LINES.sub("", text).splitlines() for text in (theirs, ours))
        difference = "\n".join(unified_diff(*lines, "Slurm", "Torsion", n=2, lineterm=""))
        assert not difference, difference
        assert "never: " not in theirs, theirs
        return theirs


@contextmanager
def torsion_side():
    with cluster_without_profiles() as cluster:
        cluster.qmgr(_QMGR)
        yield Side(cluster.work, cluster.env)


@contextmanager
def slurm_side(name, memory):
    nodes = {node: line.format(memory=memory) for node, line in _NODES.items()}
    with slurm_cluster(nodes, _SETTINGS.format(name=name), _GRES) as (directory, env):
        yield Side(directory, env)


@contextmanager
def running_oracle():
    with torsion_side() as ours:
        facts = "scontrol show config | sed -n 's/^ClusterName *= //p'; sinfo -h -n node1 -o %m"
        name, memory = ours.run(facts).split()[:2]
        with slurm_side(name, memory) as slurm:
            yield Oracle(ours, slurm)
