"""The messages by which pbsdsh, pbs_tmrsh and `qsub -I` start a process inside a running job.

They go to the socket of the job's supervisor on that node. The kernel identifies the caller, who
must own the job. Each packet holds one message. `steps.py` has the other messages on that socket.
"""

from torsion.model.job.spec import Environment
from torsion.model.record import Message
from torsion.protocol.steps import StepMembership

RUNS_DIRECTORY = "mom_priv/runs"  # This is relative to a node's home directory.
SOCKET_SUFFIX = ".sock"
LAUNCHER = "aux/launcher"  # This program, under a node's home, sends an Attach for MPI.
LARGEST_PACKET = 200_000


class Attach(Message, frozen=True, tag="Join"):
    """Start a process inside the job. Its stdin, stdout and stderr come with the packet.

    Unless it leads, it belongs to a step. If it names none, it is a step by itself.
    """

    argv: tuple[bytes, ...] = ()  # It is empty for a login shell.
    by_shell: bool = False  # Join the words and give them to the user's shell, as rsh does.
    variables: Environment = {}
    slot: int = 0  # This becomes PBS_VNODENUM.
    terminal: bool = False  # stdin is a new terminal, to become the controlling terminal.
    leads: bool = False  # This is the interactive job itself, which ends when the caller goes.
    step: StepMembership | None = None
    name: str = ""  # The step's name, if that is not the program's.
    directory: bytes = b""  # If this is empty or the node lacks it, it starts where the job did.
    pinned_slots: tuple[int, ...] = ()  # It runs on the cores of these, counted within the part.
    gpus: tuple[int, ...] | None = None  # It sees only these of the job's GPUs.
    imposed: Environment = {}  # These override even the node's variables.
    only_own_variables: bool = False  # It does not get those that the job was submitted with.
    umask: int | None = None
    soft_limits: dict[str, int] = {}  # as in LaunchSpec
    # If this is set, a fourth descriptor comes with the packet, and this variable gives its number.
    descriptor_variable: bytes = b""
    pid_variable: bytes = b""  # If this is set, it gives the process its own pid.
    searches_directory: bool = False  # A program that is not on PATH may be in `directory`.
    hidden_from_mpi: bytes = b""  # This variable is left out if the program is seen to use MPI.


class AttachResult(Message, frozen=True, tag="Left"):
    """The only reply, which is sent when the process has ended or could not start."""

    status: int  # This is the exit status as a shell would give it.
    trouble: str = ""
    signal: int = 0  # the signal that ended it
    end: str = ""  # a StepEnd, if its step was ended from outside
