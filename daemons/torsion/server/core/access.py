"""Identifies a requestor, checks their rights, and finds the job, queue or node that they name."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import chain

from torsion.model.cluster.account_names import split_host
from torsion.model.cluster.hostnames import admits_group, signed
from torsion.model.cluster.node import Node
from torsion.model.cluster.settings import Queue
from torsion.model.cluster.tokens import Token, TokenKind, digest_of
from torsion.model.errors import Code, Refused, did_you_mean, listed
from torsion.model.job.ids import JobRef
from torsion.model.job.job import Job
from torsion.model.job.spec import Environment, Identity
from torsion.protocol.client.requests import Request
from torsion.protocol.client.tokens import RedeemLink
from torsion.server.core.state import ServerState


class Role(IntEnum):
    USER = 0
    OPERATOR = 1
    MANAGER = 2


@dataclass(frozen=True)
class PrefetchedHistory:
    """What the main loop fetched from the store for one request, since handlers do no I/O."""

    jobs: Mapping[int, Job] = field(default_factory=dict)
    environments: Mapping[str, Environment] = field(default_factory=dict)


@dataclass(frozen=True)
class Requestor:
    identity: Identity
    host: str
    role: Role
    superuser: bool
    prefetched: PrefetchedHistory
    token: Token | None = None

    def __str__(self) -> str:
        return f"{self.identity.user}@{self.host}"

    def owns(self, job: Job) -> bool:
        return (job.owner.user, job.owner.uid) == (self.identity.user, self.identity.uid)

    def require(self, role: Role, action: str) -> None:
        if role is Role.MANAGER and self.token and self.token.by_site:
            raise Refused(
                Code.UNAUTHORIZED,
                f"{action} needs manager rights, which a session by password or proxy never has; "
                "a manager can sign in with `torsion web login`",
            )
        if self.role < role:
            name = role.name.lower()
            raise Refused(
                Code.UNAUTHORIZED,
                f"{action} needs {name} rights, which {self} lacks; they come from the server's "
                f"{name}s list, and count only on a server host or one of its admin_hosts",
            )

    def require_control(self, job: Job) -> None:
        if not self.owns(job) and self.role < Role.OPERATOR:
            detail = f"operation not permitted: the job belongs to {job.owner.user}"
            raise Refused(Code.UNAUTHORIZED, detail)


def sender_of(
    state: ServerState, request: Request, host: str, prefetched: PrefetchedHistory
) -> Requestor:
    """A request with a token counts as its holder's, from the host where the token was issued."""
    if host in state.settings.items("barred_hosts") and host not in state.site.server_hosts:
        fix = "list it in the inventory and run torsion.cluster.add_node"
        raise Refused(Code.BAD_HOST, f"{host} was removed from the cluster; to use it, {fix}")
    if not request.token:
        return identify(state, request.caller, host, prefetched)
    token = state.tokens.get(digest_of(request.token))
    if token is None or token.expired(state.now):
        advice = "get another with `torsion web login` or `torsion token create`"
        raise Refused(Code.BAD_TOKEN, f"the token is unknown, used, revoked or expired; {advice}")
    if token.kind is TokenKind.LINK and not isinstance(request.body, RedeemLink):
        raise Refused(Code.BAD_TOKEN, "a sign-in link is no token; open it in a browser")
    holder = replace(identify(state, token.holder, token.host, prefetched), token=token)
    if token.by_site:  # A break-in at torsion_web must not make anyone a manager.
        return replace(holder, role=min(holder.role, Role.OPERATOR), superuser=False)
    return holder


def identify(
    state: ServerState, caller: Identity, host: str, prefetched: PrefetchedHistory
) -> Requestor:
    """Raises Refused if the server's access lists shut the caller out."""
    settings, hosts = state.settings, state.hosts
    on_server = host in state.site.server_hosts
    if on_server and caller.user in state.site.superusers:
        return Requestor(caller, host, Role.MANAGER, True, prefetched)
    if hosts.bars(settings.items("barred_users"), caller.user, host):
        detail = f"{caller.user} was removed from the cluster's users (barred_users); ask a manager"
        raise Refused(Code.UNAUTHORIZED, detail)
    if settings.flag("acl_host_enable") and not on_server:
        _require_listed_host(state, host)
    role = Role.USER
    if on_server or hosts.admits_host(settings.items("admin_hosts"), host):
        if hosts.admits_user(settings.items("managers"), caller.user, host):
            role = Role.MANAGER
        elif hosts.admits_user(settings.items("operators"), caller.user, host):
            role = Role.OPERATOR
    open_to_all = role > Role.USER or not settings.flag("acl_user_enable")
    if not open_to_all and not hosts.admits_user(settings.items("acl_users"), caller.user, host):
        detail = f"the server's acl_users does not admit {caller.user}@{host}; ask a manager"
        raise Refused(Code.UNAUTHORIZED, detail)
    return Requestor(caller, host, role, False, prefetched)


def _require_listed_host(state: ServerState, host: str) -> None:
    """As in Torque, a node need not be listed. An entry that denies it by name still holds."""
    hosts, acl = state.hosts, state.settings.items("acl_hosts")
    whose = f"the server's acl_hosts ({state.settings.text('acl_hosts')})"
    if host in state.nodes:
        if not hosts.admits_host([*(entry for entry in acl if entry != "-*"), "+"], host):
            raise Refused(Code.BAD_HOST, f"{whose} denies {host}; use another host")
    elif not hosts.admits_host(acl, host):
        detail = f"{whose} has none of {listed((host, *hosts.aliases(host)))}"
        fix = f"a manager can run: qmgr -c 'set server acl_hosts += {host}'"
        raise Refused(Code.BAD_HOST, f"{detail}; {fix}")


def require_submit_host(state: ServerState, requestor: Requestor) -> None:
    """Raises Refused if the requestor may not submit jobs from the host that they are on."""
    settings, hosts, host = state.settings, state.hosts, requestor.host
    exceptions = settings.items("node_submit_exceptions") if host in state.nodes else ()
    if exceptions and any(hosts.may_be(signed(each)[1], host) for each in exceptions):
        detail = f"{host} is in the server's node_submit_exceptions; submit from another host"
        raise Refused(Code.BAD_USER, detail)
    _require_authorized(state, requestor)
    if hosts.admits_host(settings.items("submit_hosts"), host):
        return
    users = _names_at(state, "acl_user_hosts", host)
    groups = _names_at(state, "acl_group_hosts", host)
    if users or groups:
        who = requestor.identity
        # Each list's denials hold even against what the other list admits.
        own_groups = who.group, *who.groups
        admitted = hosts.admits_user(users, who.user, host) or admits_group(groups, own_groups)
        undenied = hosts.admits_user([*users, "+"], who.user, host)
        if not (admitted and undenied and admits_group([*groups, "+"], own_groups)):
            lists = "the server's acl_user_hosts and acl_group_hosts"
            detail = f"{lists} keep {host} for others than {who.user}; submit from another host"
            raise Refused(Code.BAD_USER, detail)
        return
    on_node = host in state.nodes and host not in state.site.server_hosts
    if on_node and not settings.flag("allow_node_submit"):
        detail = f"{host} is a compute node, and the server's allow_node_submit is False"
        raise Refused(Code.BAD_USER, detail)


def _names_at(state: ServerState, attribute: str, host: str) -> list[str]:
    """Returns the names that go with `host` in a list of `NAME@HOST`."""
    if not (entries := state.settings.items(attribute)):
        return []
    return [
        name for name, where in map(split_host, entries) if state.hosts.means(where or "*", host)
    ]


def _require_authorized(state: ServerState, requestor: Requestor) -> None:
    """`authorized_users` cannot be set, but a store may hold it, and then it must not fail open."""
    if not (entries := state.settings.items("authorized_users")):
        return
    user = requestor.identity.user
    acl = [user + entry[1:] if entry.startswith("*") else entry for entry in entries]
    if not state.hosts.admits_user(acl, user, requestor.host):
        fix = "a manager can unset it, and use acl_users"
        raise Refused(
            Code.BAD_USER, f"the server's authorized_users does not admit {requestor}; {fix}"
        )


def is_known_host(state: ServerState, typed: str) -> bool:
    """Whether `typed` is a head, a node, or a host that the server's settings name."""
    listed_hosts = (state.settings.items(each) for each in ("submit_hosts", "admin_hosts"))
    known = chain(state.site.server_hosts, state.hosts.aliased, *listed_hosts, state.nodes)
    return bool(typed) and any(state.hosts.means(typed, host) for host in known)


def sees_all(state: ServerState, requestor: Requestor) -> bool:
    return requestor.role > Role.USER or state.settings.flag("query_other_jobs")


def is_this_server(state: ServerState, typed: str) -> bool:
    name = typed.partition(":")[0]
    known = state.site.name, *state.site.server_hosts
    return not name or any(state.hosts.means(name, host) for host in known)


def find_job(state: ServerState, requestor: Requestor, ref: JobRef) -> Job:
    job = state.jobs.get(ref.number) or requestor.prefetched.jobs.get(ref.number)
    if job is None or not (is_this_server(state, ref.server) and is_this_server(state, ref.at)):
        raise Refused(Code.UNKNOWN_JOB)
    if ref.member is not None and not (job.has_members and ref.member in job.members):
        raise Refused(Code.UNKNOWN_JOB)
    return job


def find_visible_job(state: ServerState, requestor: Requestor, ref: JobRef) -> Job:
    job = find_job(state, requestor, ref)
    if not requestor.owns(job) and not sees_all(state, requestor):
        raise Refused(Code.UNAUTHORIZED, "it is another user's job, and query_other_jobs is off")
    return job


def find_queue(state: ServerState, destination: str) -> Queue | None:
    """`destination` is `[queue][@server]`. Returns None if it names no queue."""
    name, _, server = destination.partition("@")
    if not is_this_server(state, server):
        detail = f"{destination} names the server {server}, but this one is {state.site.name}"
        raise Refused(Code.UNKNOWN_QUEUE, detail)
    if name and name not in state.queues:
        detail = f"there is no queue '{name[:64]}'{did_you_mean(name, state.queues)}"
        raise Refused(Code.UNKNOWN_QUEUE, f"{detail}; the queues are: {listed(state.queues)}")
    return state.queues.get(name)


def find_node(state: ServerState, typed: str) -> Node:
    if typed in state.nodes:
        return state.nodes[typed]
    found = [name for name in state.nodes if state.hosts.means(typed, name)]
    if len(found) == 1:
        return state.nodes[found[0]]
    if found:
        raise Refused(Code.UNKNOWN_NODE, f"'{typed}' could be any of {listed(found)}")
    detail = f"cannot locate specified node '{typed[:64]}'; the nodes are: {listed(state.nodes)}"
    raise Refused(Code.UNKNOWN_NODE, detail)
