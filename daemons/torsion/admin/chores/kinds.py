"""The requests that playbooks send to a head, which may run the next or the previous release."""

import msgspec


class Chore(msgspec.Struct, frozen=True, kw_only=True, tag_field="do"):
    dry_run: bool = False


class Look(Chore, frozen=True, tag="look"):
    """Fills in `nodes`, `working` and `free` of the result."""


class TakeOut(Chore, frozen=True, tag="take_out"):
    """Sets nodes offline in the name of a playbook. A node that is offline stays as it is."""

    nodes: tuple[str, ...]
    by: str
    reason: str = ""
    wait: float = 0  # seconds, for their jobs to end
    evict: bool = False  # requeue those jobs, and delete the ones that may not run twice
    # If any has jobs, fail with this advice, and take none out.
    if_busy: str = ""
    unless_down: bool = False  # for `if_busy`, do not count the jobs of a node that is down
    only_ours: bool = False  # pass over a node that an operator took out, and over its jobs


class GiveBack(Chore, frozen=True, tag="give_back"):
    """Returns to service the nodes that one of these playbooks took out, and no other."""

    nodes: tuple[str, ...]
    by: tuple[str, ...]


class Apply(Chore, frozen=True, tag="apply"):
    """Makes the server agree with the inventory, all or nothing."""

    nodes_file: str
    commands: str


class Admit(Chore, frozen=True, tag="admit"):
    """Takes from the inventory only these nodes, and the hosts' aliases."""

    nodes: tuple[str, ...]
    nodes_file: str
    commands: str


class Dismiss(Chore, frozen=True, tag="dismiss"):
    """Forgets hosts and their tokens. A node that has jobs only takes no more, and is `busy`."""

    hosts: tuple[str, ...]


class Settle(Chore, frozen=True, tag="settle"):
    """Shuts out just these users and hosts, and returns nodes that waited for an install."""

    barred_users: tuple[str, ...]
    installed: tuple[str, ...]
    barred_hosts: tuple[str, ...] = ()


AnyChore = Look | TakeOut | GiveBack | Apply | Admit | Dismiss | Settle


class NodeInfo(msgspec.Struct):
    states: list[str]
    note: str
    np: int
    gpus: int
    properties: list[str]
    aliases: list[str]
    jobs: list[str]


class ChoreResult(msgspec.Struct):
    changes: list[str] = []
    notes: list[str] = []  # what the operator should know
    busy: dict[str, list[str]] = {}  # the jobs of each node that has any
    ours: list[str] = []  # the nodes that are out in a playbook's name
    working: list[str] = []  # those that could run a job, were they not offline or full
    free: list[str] = []
    refusal: str = ""
    nodes: dict[str, NodeInfo] = {}
    attributes: dict[str, str] = {}
