"""What a campaign writes down as it goes. The judge reads nothing else."""

import re
import threading
import time
from pathlib import Path

import msgspec
from msgspec import Struct

GRACE_SECONDS = 15  # for which a node may be silent before its runs are given up


def now():
    """The clock of /proc/uptime, which jobs read and no fault steps."""
    return round(time.clock_gettime(time.CLOCK_BOOTTIME), 2)


class Submission(Struct):
    key: int  # the job gets it as a variable, so it names the job even if no id came back
    began: float
    ended: float = 0.0
    id: str = ""  # empty if it failed
    door: str = "qsub"
    seconds: int = 0  # that the script sleeps
    rerunnable: bool = True
    members: int = 0  # of an array
    nodes: int = 1
    held: bool = False
    deleted: bool | None = None  # whether qdel succeeded, if it was tried
    said: str = ""
    host: str = ""  # that took it from the user
    calm: bool = False  # It came after the faults.


class Fault(Struct):
    kind: str
    host: str
    began: float
    ended: float  # when it was lifted
    recovered: float
    harm: str = ""  # what it may do to runs on its host: KILLS or FORGETS
    trouble: str = ""  # why the host did not come back by itself
    victim: int | None = None  # if it can harm one job alone: its number, or 0 for none
    unsynced_lost: bool | None = None  # whether a file written just before a power cut was gone
    course: str = ""  # of overlapping faults


INTERRUPTS = "interrupts"  # only one that is just being started
KILLS = "kills"  # those that are running
FORGETS = "forgets"  # also those that have ended, if the server has yet to hear of it


class Run(Struct):
    """As the job itself wrote it down."""

    key: int
    member: int
    id: str
    nodes: list[str]
    began: float
    ended: float | None = None


class Memory(Struct):
    host: str
    daemon: str
    pid: int
    jobs: int  # how many had started
    used: int  # bytes
    history: int = 0  # of those, what the history accounts for
    leads: bool = False  # a standby keeps less than the daemon that serves
    settling: bool = False  # The rate of jobs has lately changed.


class Listed(Struct):
    """A job or a member in `qstat`."""

    state: str
    status: int | None = None
    comment: str = ""


class Aftermath(Struct):
    jobs: dict[str, Listed] = {}
    accounting: dict[str, list[str]] = {}  # by head; each has a file of its own in the evidence
    busy_nodes: list[str] = []
    filled_every_slot: bool = False
    remains: list[str] = []
    tracebacks: list[str] = []
    in_series: int = 0  # members that the servers' logs have as ended in a series
    synced: dict[str, list[float]] = {}  # by head, when its Redis had synced a job
    acknowledged: float = 0.0  # and when qsub printed that job's id
    failures: list[str] = []  # of the harness itself


class Evidence(Struct):
    submissions: list[Submission]
    faults: list[Fault]
    runs: list[Run]
    memory: list[Memory]
    aftermath: Aftermath


class Folder:
    def __init__(self, path):
        self.path = Path(path)
        self.runs = self.path / "runs"
        self._lock = threading.Lock()

    def add(self, record):
        with self._lock, self._file(type(record)).open("ab") as file:
            file.write(msgspec.json.encode(record) + b"\n")

    def accounting(self, head):
        return self.path / f"{head}.accounting"

    def read(self):
        found = (self.all(Aftermath) or [Aftermath()])[-1]
        for file in sorted(self.path.glob(self.accounting("*").name)):
            found.accounting[file.stem] = file.read_text(errors="replace").splitlines()
        runs = parse_runs(self.runs.read_text())
        return Evidence(self.all(Submission), self.all(Fault), runs, self.all(Memory), found)

    def _file(self, kind):
        return self.path / f"{kind.__name__.lower()}.jsonl"

    def all(self, kind):
        file = self._file(kind)
        return msgspec.json.Decoder(kind).decode_lines(file.read_bytes()) if file.exists() else []


def parse_runs(text):
    runs, latest = [], {}
    for line in text.splitlines():
        what, key, member, job_id, began, *rest = line.split()
        name = key, member, job_id, began, rest[0]
        if what == "start":
            latest[name] = Run(int(key), int(member), job_id, rest, float(began))
            runs.append(latest[name])
        else:
            latest[name].ended = float(rest[1])
    return runs


def status_of(key, member):
    """What the job's script exits with."""
    return (key * 7 + member) % 100


def number_of(job_id):
    return int(re.match(r"\d+", job_id)[0])
