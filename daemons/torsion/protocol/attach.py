"""How a process joins a running job: what it says on the socket of that job's part on a node.

The kernel names the caller, who must own the job. Each packet holds one message.
"""

from torsion.model.job.spec import Environment
from torsion.model.record import Message

RUNS_DIRECTORY = "mom_priv/runs"  # under a node's home
SOCKET_SUFFIX = ".sock"
LAUNCHER = "aux/launcher"  # under a node's home: the program that sends a Join
LARGEST_PACKET = 200_000


class Attach(Message, frozen=True, tag="Join"):
    """Start a process inside the job. Its stdin, stdout and stderr come with the packet."""

    argv: tuple[bytes, ...] = ()  # none for a login shell
    by_shell: bool = False  # join the words and give them to the user's shell, as rsh does
    variables: Environment = {}
    slot: int = 0  # PBS_VNODENUM
    terminal: bool = False  # stdin is a fresh terminal, which the process is to control
    leads: bool = False  # this is the interactive job itself, which ends when the caller goes


class AttachResult(Message, frozen=True, tag="Left"):
    """The only answer: the process has ended, or never began."""

    status: int  # as a shell would give it
    trouble: str = ""
