"""Debian's Slurm at its fastest, run from unpacked packages by whoever runs the benchmark."""

from contextlib import contextmanager

from tests.bench.peers.sides import Side, sbatch_arguments
from tests.slurm.real_slurm import UNPACKED, slurm_cluster

SLOTS = 512
# Its high-throughput guide's settings, but with no delay before a scheduling pass.
SETTINGS = """\
ClusterName=bench
MinJobAge=5
MaxArraySize=2001
MaxJobCount=50000
PartitionName=batch Nodes=ALL Default=YES
"""


class Slurm(Side):
    name = "slurm"

    def submit(self, script, held=False, members=0):
        return [UNPACKED / "bin/sbatch", *sbatch_arguments(script, held, members)]

    def status(self, job=None):
        return [UNPACKED / "bin/squeue", *[f"--jobs={job}"] * bool(job)]

    def fill(self, script, count):
        senders = ["xargs", "--max-procs=4", "-I{}", *self.submit(script, held=True)]
        self.run(senders, input="job\n" * count)

    def is_idle(self):
        return not self.run([*self.status(), "--noheader"])

    def version(self):
        return self.run([*self.status(), "--version"]).strip()


@contextmanager
def running_slurm():
    with slurm_cluster({"node1": f"CPUs={SLOTS}"}, SETTINGS) as (directory, env):
        yield Slurm(directory, env)
