"""What the API says of the caller and the cluster."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from torsion.client.bodies import ResponseBody, Why

Period = Literal["hour", "day", "week", "month"]
NodeState = Literal["idle", "busy", "full", "offline", "down"]


@dataclass(frozen=True, kw_only=True)
class Caller(ResponseBody):
    user: str
    role: str
    """`user`, `operator` or `manager`."""
    home: str
    """Empty if the head does not know the account."""
    server: str
    version: str
    scheduler_running: bool
    now: datetime


@dataclass(frozen=True, kw_only=True)
class SignedIn(ResponseBody):
    user: str
    key: str
    """To send as the header `X-Torsion-Key` with every request. The cookie is useless without."""
    expires_at: datetime


@dataclass(frozen=True, kw_only=True)
class SignInWays(ResponseBody):
    """The ways to sign in besides a link."""

    password: bool
    proxy_user: str | None
    """Who the site's proxy says that the caller is."""


@dataclass(frozen=True, kw_only=True)
class Queue(ResponseBody):
    """An array or a sweep counts by its subtasks."""

    name: str
    default: bool
    routes: bool
    """It passes jobs on to other queues."""
    enabled: bool
    """It accepts jobs."""
    started: bool
    """Its jobs may start."""
    running: int
    queued: int
    held: int
    waiting: int
    """For a start time, from `qsub -a`."""
    suspended: int
    resources_default: dict[str, str]
    resources_max: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class QueueList(ResponseBody):
    queues: list[Queue]


@dataclass(frozen=True, kw_only=True)
class Account(ResponseBody):
    """Amounts are in slot-hours."""

    name: str
    default: bool
    """The caller's jobs are charged to it unless they name another."""
    budget: float | None
    used: float
    reserved: float
    """By runs that have not ended."""
    available: float | None
    renews_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class AccountList(ResponseBody):
    accounts: list[Account]
    """Those that the caller may use, or all for an operator."""


@dataclass(frozen=True, kw_only=True)
class Node(ResponseBody):
    name: str
    state: NodeState
    reason: Why | None
    """Why it is offline or down."""
    note: str
    properties: list[str]
    cores: int
    cores_busy: int
    gpus: int
    gpus_busy: int
    memory_bytes: int
    memory_assigned_bytes: int
    load_average: float | None
    job_ids: list[int]


@dataclass(frozen=True, kw_only=True)
class NodeList(ResponseBody):
    nodes: list[Node]


@dataclass(frozen=True, kw_only=True)
class LoadPoint(ResponseBody):
    """Means over the step that begins at `at`. An array or a sweep counts by its subtasks."""

    at: datetime
    cores: float
    cores_in_service: float
    cores_busy: float
    running: float
    queued: float
    held: float
    waiting: float = 0
    suspended: float = 0


@dataclass(frozen=True, kw_only=True)
class Load(ResponseBody):
    step_seconds: int
    points: list[LoadPoint]
    """Oldest first, 360 at most. Steps in which nothing was measured are missing."""
    current: LoadPoint
