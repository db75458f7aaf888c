"""The messages by which pbsdsh, pbs_tmrsh and `qsub -I` start a process inside a running job.

They go to the socket of the job's supervisor on that node. The kernel identifies the caller, who
must own the job. Each packet holds one message.
"""

from torsion.model.job.spec import Environment
from torsion.model.record import Message

RUNS_DIRECTORY = "mom_priv/runs"  # This is relative to a node's home directory.
SOCKET_SUFFIX = ".sock"
LAUNCHER = "aux/launcher"  # This program, under a node's home, sends an Attach for MPI.
LARGEST_PACKET = 200_000


class Attach(Message, frozen=True, tag="Join"):
    """Start a process inside the job. Its stdin, stdout and stderr come with the packet."""

    argv: tuple[bytes, ...] = ()  # It is empty for a login shell.
    by_shell: bool = False  # Join the words and give them to the user's shell, as rsh does.
    variables: Environment = {}
    slot: int = 0  # This becomes PBS_VNODENUM.
    terminal: bool = False  # stdin is a new terminal, to become the controlling terminal.
    leads: bool = False  # This is the interactive job itself, which ends when the caller goes.


class AttachResult(Message, frozen=True, tag="Left"):
    """The only reply, which is sent when the process has ended or could not start."""

    status: int  # This is the exit status as a shell would give it.
    trouble: str = ""
