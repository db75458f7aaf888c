"""Questions that the server passes on to a node's pbs_mom, and their answers."""

from torsion.model.record import Message

PEEK_BYTES = 64 * 1024  # the most in one answer
MOM_SOCKET = "mom_priv/control"  # Root on a node asks its own pbs_mom here, under the home.


class Diagnose(Message, frozen=True, tag="Diagnose"):
    level: int = 0
    recheck: bool = False  # also begin every health check now


class Diagnosis(Message, frozen=True, tag="Diagnosis"):
    lines: tuple[str, ...]
    status: dict[str, str] = {}  # as in a heartbeat; filled only for a question on MOM_SOCKET


class Peek(Message, frozen=True, tag="Peek"):
    stream: str  # "o" or "e"
    offset: int = 0  # from the end, if negative


class Peeked(Message, frozen=True, tag="Peeked"):
    data: bytes
    offset: int  # where the next question should start
    destination: bytes = b""  # the path that the file has once the job has ended


class Locate(Message, frozen=True, tag="Locate"):
    """Asks where a run is. It is refused until a process can attach to the run."""


class RunLocation(Message, frozen=True, tag="Whereabouts"):
    node: str
    home: str  # the node's PBS home directory
    run: str
    direct: bool  # the node is on the requestor's own machine, so no ssh is needed


NodeQuestion = Diagnose  # about a node; for operators
RunQuestion = Peek | Locate  # about a run; for its owner and for managers
NodeAnswer = Diagnosis | Peeked | RunLocation
