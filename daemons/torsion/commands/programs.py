"""The programs that a relay becomes for interactive and long commands.

During an upgrade, trqauthd and the relay may be of different releases. So the name that trqauthd
sends is fixed like a wire tag, and the relay's own release says which module has that name.
"""

import runpy
import sys
from enum import StrEnum


class Program(StrEnum):
    QMGR_PROMPT = "torsion.commands.cluster.qmgr_prompt"
    INTERACTIVE_JOB = "torsion.commands.node.interactive"
    BLOCKING_QSUB = "torsion.commands.jobs.blocking"
    PBSDSH = "torsion.commands.node.pbsdsh"
    LAUNCHER = "torsion.commands.node.launcher"
    QPEEK = "torsion.commands.node.qpeek"
    FREE_SLOTS = "torsion.commands.node.free_slots"
    QSHELL = "torsion.commands.node.qshell"
    SRUN = "torsion.commands.slurm.srun"
    SALLOC = "torsion.commands.slurm.salloc"
    CLUSRUN_OUTPUT = "torsion.commands.hpc.answers"
    JOB_OUTPUT = "torsion.commands.hpc.gathering"
    JOB_WAIT = "torsion.commands.hpc.waiting"
    WAITING_SBATCH = "torsion.commands.slurm.waiting"


# Under torsion.commands.
MODULES = {
    Program.QMGR_PROMPT: "torque.cluster.qmgr_prompt",
    Program.INTERACTIVE_JOB: "torque.node.interactive",
    Program.BLOCKING_QSUB: "torque.jobs.blocking",
    Program.PBSDSH: "torque.node.pbsdsh",
    Program.LAUNCHER: "torque.node.launcher",
    Program.QPEEK: "torque.node.qpeek",
    Program.FREE_SLOTS: "torque.node.free_slots",
    Program.QSHELL: "torque.node.qshell",
    Program.SRUN: "slurm.submit.srun_program",
    Program.SALLOC: "slurm.submit.allocation",
    Program.CLUSRUN_OUTPUT: "hpc.clusrun_output",
    Program.JOB_OUTPUT: "hpc.output",
    Program.JOB_WAIT: "hpc.wait",
    Program.WAITING_SBATCH: "slurm.submit.waiting",
}

if __name__ == "__main__":
    module = MODULES[Program(sys.argv.pop(1))]
    runpy.run_module(f"torsion.commands.{module}", run_name="__main__", alter_sys=True)
