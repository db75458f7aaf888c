"""Checks for ACLs that shut out a submit host or every user, reading them as the server does."""

from collections.abc import Iterator
from functools import partial

from torsion.admin.host.doctor.daemons import SHUT_OUT
from torsion.admin.host.doctor.facts import ClusterFacts, Facts
from torsion.admin.host.doctor.findings import Finding, fault, or_else, qmgr, warning
from torsion.admin.host.doctor.machines import add_alias, host_called
from torsion.admin.host.doctor.queues import leads_to_execution, queues_by_name
from torsion.admin.host.doctor.settings import unsupported_settings
from torsion.formats.torque.config_text import quoted
from torsion.model.cluster.account_names import split_host
from torsion.model.cluster.hostnames import admits_group
from torsion.model.cluster.settings import AttributeValues, Queue
from torsion.model.errors import Code, listed
from torsion.protocol.client.replies import Description

_ANYBODY = "?"  # stands for those whom a list does not name


def acls(cluster: ClusterFacts) -> list[Finding]:
    if not (description := cluster.description):
        return [each for facts in cluster.hosts for each in _refusal(cluster, facts)]
    findings = list(_server(cluster, description))
    for queue in description.queues:
        if queue.flag("enabled"):
            findings += _queue_hosts(cluster, description, queue)
            findings += _queue_users(cluster, description, queue)
    findings += unsupported_settings(cluster, description)
    findings += _powerless_managers(cluster, description)
    return or_else(findings, f"users may submit from {listed(cluster.submit_hosts)}")


def _refusal(cluster: ClusterFacts, facts: Facts) -> Iterator[Finding]:
    """A caller who is shut out cannot read the ACLs, and has only the server's refusal."""
    if facts.refusal and facts.refusal.code in SHUT_OUT:
        entry = f"acl_hosts += {facts.host}"
        if facts.refusal.code is Code.UNAUTHORIZED:
            entry = f"acl_users += {facts.user}"
        fix = f"as root on {cluster.server_hosts[0]}, run {qmgr(f'set server {entry}')}"
        yield fault(facts.refusal.detail.partition("; ")[0], fix, facts.host)


def _server(cluster: ClusterFacts, description: Description) -> Iterator[Finding]:
    settings, nodes = description.settings, cluster.nodes or {}
    acl = settings.items("acl_hosts")
    for host in cluster.submit_hosts:
        if host in cluster.server_hosts:
            continue
        if host in nodes:
            admitted = cluster.names.admits_host(settings.items("submit_hosts"), host)
            if not (admitted or settings.flag("allow_node_submit")):
                fix = f"run {qmgr(f'set server submit_hosts += {host}')}"
                yield fault("it is also a node, and allow_node_submit is False", fix, host)
        elif settings.flag("acl_host_enable") and not cluster.names.admits_host(acl, host):
            text = f"the server's {_shown(settings, 'acl_hosts')} shuts it out"
            yield fault(text, _admit(cluster, "server", settings, host), host)
    if settings.flag("acl_user_enable") and not _admits_somebody(cluster, settings):
        text = f"the server's {_shown(settings, 'acl_users')} shuts out every user"
        yield fault(text, _open("server", "acl_users"))


def _queue_hosts(
    cluster: ClusterFacts, description: Description, queue: Queue
) -> Iterator[Finding]:
    by_name = queues_by_name(cluster, description)
    default = description.settings.text("default_queue")
    refused = [host for host in cluster.submit_hosts if not _takes_from(cluster, host, queue)]
    # Without the whole list of hosts, one that the queue does take may be unknown here.
    useless = cluster.knows_every_host and len(refused) == len(cluster.submit_hosts)
    for host in refused:
        takes = partial(_takes_from, cluster, host)
        in_the_way = not leads_to_execution(default, by_name, takes) and (
            queue.name == default or _is_on_a_route(default, by_name, queue)
        )
        text = f"queue {queue.name}'s {_shown(queue, 'acl_hosts')} shuts it out"
        fix = _admit(cluster, f"queue {queue.name}", queue, host)
        yield (fault if useless or in_the_way else warning)(text, fix, host)


def _is_on_a_route(start: str, by_name: dict[str, Queue], queue: Queue) -> bool:
    end = Queue({}, queue.name)
    return leads_to_execution(start, by_name | {end.name: end}, lambda q: q.routes or q is end)


def _takes_from(cluster: ClusterFacts, host: str, queue: Queue) -> bool:
    if not queue.flag("acl_host_enable"):
        return True
    acl = queue.items("acl_hosts")
    return cluster.names.admits_host(acl, host) if acl else host in cluster.server_hosts


def _queue_users(
    cluster: ClusterFacts, description: Description, queue: Queue
) -> Iterator[Finding]:
    admitted = {}
    if queue.flag("acl_user_enable"):
        admitted["acl_users"] = _admits_somebody(cluster, queue)
    if queue.flag("acl_group_enable"):
        acl = queue.items("acl_groups")
        groups = (_ANYBODY, *(entry.lstrip("+-") for entry in acl))
        admitted["acl_groups"] = any(admits_group(acl, [group]) for group in groups)
    either = queue.flag_or_default("acl_logic_or", description.settings)
    if not (either and any(admitted.values())):
        for attribute in (name for name, admits in admitted.items() if not admits):
            text = f"queue {queue.name}'s {_shown(queue, attribute)} shuts out every user"
            yield fault(text, _open(f"queue {queue.name}", attribute))


def _admits_somebody(cluster: ClusterFacts, holder: AttributeValues) -> bool:
    acl = holder.items("acl_users")
    named = [entry.lstrip("+-") for entry in acl]
    hosts = cluster.submit_hosts
    if not cluster.knows_every_host:
        hosts = [*hosts, *(where for _, where in map(split_host, named) if where)]
    users = (_ANYBODY, *named, *(user for user, _ in map(split_host, named)))
    return any(cluster.names.admits_user(acl, user, host) for user in users for host in hosts)


def _powerless_managers(cluster: ClusterFacts, description: Description) -> Iterator[Finding]:
    settings, means = description.settings, cluster.names.means
    admin_hosts = settings.items("admin_hosts")
    for attribute in ("managers", "operators"):
        for entry in settings.items(attribute):
            where = "" if entry.startswith("-") else split_host(entry)[1]
            hosts = [host for host in cluster.members if where and means(where, host)]
            if hosts and not any(
                host in cluster.server_hosts or cluster.names.admits_host(admin_hosts, host)
                for host in hosts
            ):
                text = f"{entry} in {attribute} has no effect, since {hosts[0]} is no admin host"
                yield warning(text, f"run {qmgr(f'set server admin_hosts += {hosts[0]}')}")


def _shown(holder: AttributeValues, attribute: str) -> str:
    return f"{attribute} ({listed(holder.items(attribute)) if holder.text(attribute) else 'empty'})"


def _admit(cluster: ClusterFacts, target: str, holder: AttributeValues, host: str) -> str:
    acl = holder.items("acl_hosts")
    for entry in acl:
        if not entry.startswith("-") and host_called(cluster, entry.lstrip("+")) == host:
            return add_alias(host, entry.lstrip("+"))
    # The first match decides, so an entry at the end would not outweigh these.
    denials = [
        e for e in acl if e.startswith("-") and e != "-" and cluster.names.may_be(e[1:], host)
    ]
    if denials:
        entries = quoted(",".join((host, *acl)))
        return f"run {qmgr(f'set {target} acl_hosts = {entries}')}"
    return f"run {qmgr(f'set {target} acl_hosts += {host}')}"


def _open(target: str, attribute: str) -> str:
    switch = f"{attribute.removesuffix('s')}_enable"
    add, lift = qmgr(f"set {target} {attribute} += NAME"), qmgr(f"set {target} {switch} = False")
    return f"run {add}, or {lift}"
