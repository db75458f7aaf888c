"""Checking an inventory's hosts and variables, and building the Site from them."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from torsion.admin.controller.inventory.accounts import account_name, read_groups, read_users
from torsion.admin.controller.inventory.attributes import (
    check_references,
    read_objects,
    read_queues,
    read_server,
)
from torsion.admin.controller.inventory.hosts import (
    HOST_NAME,
    HOST_NAME_ADVICE,
    HostReader,
    check_distinct,
)
from torsion.admin.controller.inventory.services import read_services, with_addresses
from torsion.admin.controller.inventory.site_resources import (
    checked_resources,
    read_node_attributes,
)
from torsion.admin.controller.inventory.values import Fields, Mistake, Mistakes, Value
from torsion.admin.controller.inventory.variables import (
    ANSIBLE_VARIABLES,
    CLUSTER_VARIABLES,
    GROUPS,
    NODES_FILE_SPELLINGS,
    SERVERS,
    VARIABLES,
    Entry,
)
from torsion.admin.controller.inventory.web import read_web
from torsion.admin.controller.site.description import DEFAULT_REDIS_PORT, SENDMAIL, Site
from torsion.admin.controller.site.keys import SHORTEST_SECRET
from torsion.model.errors import did_you_mean, listed


@dataclass(frozen=True)
class Inventory:
    site: Site
    secret: str  # empty unless pbs_secret gives it
    replace_secret: bool
    test_jobs: bool
    test_user: str


def check_inventory(
    entries: Sequence[Entry],
    directory: Path,
    mistakes: Mistakes,
    look_up: Container[str] | None = None,
) -> Inventory:
    """Raises BadInventory, with every mistake.

    Only the hosts in `look_up`, or all for None, have their names resolved to addresses.
    """
    members = [entry for entry in entries if not entry.groups.isdisjoint(GROUPS)]
    _check_groups(entries, members, directory, mistakes)
    for entry in members:
        _check_names(entry.variables, mistakes)
    head = next((entry for entry in members if SERVERS in entry.groups), None)
    if head is None:
        mistakes.raise_any()
    assert head
    cluster = _cluster_variables(head, members, mistakes)

    shared_dirs = cluster.each("pbs_shared_dirs", lambda value: value.path().rstrip("/") or "/")
    shared_home = cluster.read("pbs_shared_home", Value.flag, False)
    replicated = sum(SERVERS in entry.groups for entry in members) > 1
    if shared_home and replicated:
        fault = "with three heads, /home would still go down with the one that exports it"
        advice = "mount it from a file server with pbs_mounts"
        mistakes.add(cluster.values["pbs_shared_home"].mistake(f"{fault}; {advice}"))
    if shared_home and "/home" not in shared_dirs:
        shared_dirs += ("/home",)
    services = read_services(cluster, directory, shared_home)
    shared_dirs += tuple(each.path for each in services.mounts if each.path not in shared_dirs)
    domain = cluster.read("pbs_domain", _host_name, "")
    alone = len(members) == 1
    reader = HostReader(mistakes, domain, shared_dirs, services, alone, directory, look_up)
    hosts = [reader.read(entry) for entry in members]
    check_distinct(members, hosts, mistakes)

    queues = read_queues(cluster)
    objects = read_objects(cluster)
    server = read_server(cluster, queues, hosts)
    resources = checked_resources(server, objects.get("resource", {}), queues.values(), mistakes)
    hosts = [
        replace(
            host,
            attributes=read_node_attributes(Fields(entry.variables, mistakes), resources, queues),
        )
        if host.computes
        else host
        for host, entry in zip(hosts, members, strict=True)
    ]
    server_name = cluster.read("pbs_server_name", _host_name, head.name)
    check_references(server, server_name, queues, hosts, resources.names, mistakes)
    groups = read_groups(cluster)
    redis_port = cluster.number("pbs_redis_port", 1024, 65535 - replicated, DEFAULT_REDIS_PORT)
    site = Site(
        server_name=server_name,
        hosts=tuple(hosts),
        settings=server.values,
        queues={name: queue.values for name, queue in queues.items()},
        objects={
            kind: {name: each.values for name, each in named.items()}
            for kind, named in objects.items()
        },
        users=read_users(cluster, groups),
        groups=groups,
        shared_dirs=shared_dirs,
        qsub_options=cluster.collection("pbs_qsub_config", _qsub_options),
        redis_port=redis_port,
        sendmail=cluster.read("pbs_sendmail", Value.path, SENDMAIL),
        log_keep_days=cluster.number("pbs_log_keep_days", 0, 36500, 30),
        shared_home=shared_home,
        chrony=cluster.read("pbs_chrony", Value.flag, False),
        time_servers=cluster.each("pbs_time_servers", _time_server),
        local_accounts=cluster.read("pbs_local_accounts", Value.flag, True),
        slurm_commands=cluster.read("pbs_slurm_commands", Value.flag, True),
        web=read_web(cluster, hosts[members.index(head)], {redis_port, redis_port + replicated}),
        services=with_addresses(services, hosts),
    )
    inventory = Inventory(
        site,
        secret=cluster.read("pbs_secret", _secret, ""),
        replace_secret=cluster.read("pbs_replace_secret", Value.flag, False),
        test_jobs=cluster.read("pbs_test_jobs", Value.flag, True),
        test_user=cluster.read("pbs_test_user", account_name, "nobody"),
    )
    mistakes.raise_any()
    return inventory


def _check_groups(
    entries: Sequence[Entry], members: Sequence[Entry], directory: Path, mistakes: Mistakes
) -> None:
    servers = [entry for entry in members if SERVERS in entry.groups]
    if not servers:
        mistakes.add(
            Mistake(f"{directory}: no host is in {SERVERS}; put the head node in that group")
        )
    elif len(servers) not in (1, 3):
        has = f"{servers[-1].where}: {SERVERS} has {listed(entry.name for entry in servers)}"
        why = (
            "of two, neither can tell the other's death from a cut cable"
            if len(servers) == 2
            else "failover is safe only because a write reaches both of two replicas"
        )
        mistakes.add(Mistake(f"{has}; keep one host there, or three: {why}"))
    for entry in entries:
        for group in entry.groups:
            # A group of the site's own, such as pbs_gpu, is fine for a host that is in ours too.
            stray = group.lower().startswith("pbs") and entry.groups.isdisjoint(GROUPS)
            if group not in GROUPS and (stray or f"{group}s".lower() in GROUPS):
                advice = did_you_mean(group, GROUPS) or f"; the groups are {listed(GROUPS)}"
                mistakes.add(Mistake(f"{directory}: the group {group} has no meaning{advice}"))


def _check_names(variables: Mapping[str, Value], mistakes: Mistakes) -> None:
    foreign = (*ANSIBLE_VARIABLES, *NODES_FILE_SPELLINGS)
    ours = {name: value for name, value in variables.items() if name not in foreign}
    Fields(ours, mistakes).admit_only(VARIABLES, "variable")


def _cluster_variables(head: Entry, members: Sequence[Entry], mistakes: Mistakes) -> Fields:
    """Returns the head's values, and reports each host that has a different one."""
    values = {name: head.variables[name] for name in CLUSTER_VARIABLES if name in head.variables}
    for entry in members:
        for name in CLUSTER_VARIABLES:
            value, wanted = entry.variables.get(name), values.get(name)
            if value and value is not wanted and not (wanted and _plain(value) == _plain(wanted)):
                fault = f"it holds for the whole cluster, but {head.name} has another value or none"
                mistakes.add(value.mistake(f"{fault}; set it once, for the group all"))
    return Fields(values, mistakes)


def _plain(value: Value) -> object:
    if isinstance(value.data, dict):
        return {name: _plain(each) for name, each in value.data.items()}
    return list(map(_plain, value.data)) if isinstance(value.data, list) else value.data


def _host_name(value: Value) -> str:
    return value.matching(HOST_NAME, HOST_NAME_ADVICE)


def _time_server(value: Value) -> str:
    return value.matching(r"[A-Za-z0-9:][\w.:-]*", "give a host's name or address")


def _secret(value: Value) -> str:
    if len(value.text()) < SHORTEST_SECRET:
        raise value.mistake(f"give at least {SHORTEST_SECRET} random characters")
    return value.text()


def _qsub_options(options: Value) -> dict[str, str]:
    for name, value in options.entries().items():
        if not re.fullmatch("[A-Za-z_]+", name):
            raise value.mistake("name an option of torque.cfg, such as SUBMITFILTER")
        if name.upper() == "MAXREQUESTRATE":
            value.number(1, 999_999_999)
    return {name.upper(): value.text() for name, value in options.entries().items()}
