"""Makes a site's configuration from Slurm's nodes, partitions and a few of its parameters."""

import re
from math import prod
from pathlib import Path

from torsion.admin.controller.importing.entries import ConfigEntry, Entries
from torsion.admin.controller.importing.old_site import OldSite
from torsion.admin.controller.importing.slurm.config import SlurmConfig
from torsion.admin.head.drift.configuration import SERVER, Key
from torsion.formats.slurm import hostlists
from torsion.formats.slurm.values import parse_minutes
from torsion.model.cluster.attributes import parse_flag, split_list
from torsion.model.errors import Failure, did_you_mean
from torsion.model.units import parse_count
from torsion.protocol.client.requests import QmgrObject

_NODE, _QUEUE = QmgrObject.NODE, QmgrObject.QUEUE
_GPUS = re.compile(
    r"gpu(?::([A-Za-z][\w.-]*|[0-9]\w*(?=:[0-9])))?(?::([0-9]{1,9}))?", re.IGNORECASE
)
_UNLIMITED = ("UNLIMITED", "INFINITE", "0", "-1")
_NUMBERS = {
    "MAXARRAYSIZE": "max_job_array_size",
    "KILLWAIT": "kill_delay",
    "MINJOBAGE": "keep_completed",
    "FIRSTJOBID": "next_job_number",
}
# These are parameters, and attributes of a partition too. Each has its unit.
_MEMORY = {
    "DEFMEMPERCPU": ("resources_default.pmem", "mb"),
    "MAXMEMPERCPU": ("resources_max.pmem", "mb"),
}
_BOUNDS = {"MAXNODES": ("resources_max.nodect", ""), "MINNODES": ("resources_min.nodect", "")}
# Whether a partition in each state takes jobs, and whether it starts them.
_STATES = {
    "UP": (True, True),
    "DOWN": (True, False),
    "DRAIN": (False, True),
    "INACTIVE": (False, False),
}
# These values ask for what Torsion does without a setting.
_AS_HERE = {
    **dict.fromkeys(("ALLOWACCOUNTS", "ALLOWQOS", "ALLOWGROUPS", "ALLOCNODES"), "ALL"),
    **dict.fromkeys(("OVERSUBSCRIBE", "SHARED", "HIDDEN", "ROOTONLY", "EXCLUSIVEUSER"), "NO"),
    "SCHEDULERTYPE": "SCHED/BACKFILL",
    "GRESTYPES": "GPU",
}
_WHY_NOT = {
    "ALLOWACCOUNTS|DENYACCOUNTS|ALLOWQOS|DENYQOS|ALLOCNODES|ROOTONLY": (
        "the queue is OPEN to those whom this kept out; give it acl_users, acl_groups or acl_hosts"
    ),
    "QOS|ACCOUNTINGSTORAGEENFORCE": "Slurm's database has those; see pbs_qos and pbs_accounts",
    "PRIORITY.*": "Torsion weighs jobs in its own way; see its scheduling policy",
    ".*PROLOG.*|.*EPILOG.*|HEALTHCHECK.*": "give such scripts in pbs_mom_scripts",
}


def read_slurm_site(path: Path) -> tuple[OldSite, str]:
    """Returns the site, and the name of its head if the file gives one."""
    slurm, site = SlurmConfig(path), OldSite({SERVER: {}}, {})
    for entries in slurm.every("NODENAME"):
        _add_nodes(site, entries)
    for kind, noun in ("NODENAME", "NodeName"), ("PARTITIONNAME", "PartitionName"):
        if not slurm.every(kind):
            advice = "; ".join(slurm.missing) or "give the old head's slurm.conf"
            raise Failure(f"{path} has no {noun}; {advice}", 2)
    nodes = {
        each["PARTITIONNAME"].value: _add_partition(slurm, site, each)
        for each in slurm.every("PARTITIONNAME")
    }
    _add_parameters(slurm.parameters, site, str(path))
    _add_preemption(slurm, site, nodes)
    head = _head(slurm, site)
    site.left_out.extend(slurm.missing)
    for entry in slurm.entries:
        if not entry.taken and entry.value and _AS_HERE.get(entry.name) != entry.value.upper():
            causes = (why for names, why in _WHY_NOT.items() if re.fullmatch(names, entry.name))
            why = entry.why_not or next(causes, "")
            site.left_out.append(f"{entry}: {why}" if why else str(entry))
    return site, head


def _head(slurm: SlurmConfig, site: OldSite) -> str:
    if not slurm.controllers:
        return ""
    for backup in slurm.controllers[1:]:
        backup.leave("failover takes three heads; list them in pbs_servers")
    name, _, address = slurm.controllers[0].read(str).removesuffix(")").partition("(")
    if address := address or slurm.parameters.read("CONTROLADDR", str, ""):
        site.logins[name] = address
    return name


def _add_nodes(site: OldSite, entries: Entries) -> None:
    line = entries["NODENAME"]
    names, state = line.read(hostlists.expand), entries.read("STATE", str.upper, "")
    if state in ("FUTURE", "CLOUD"):
        site.notes.append(f"{line}: they are in state {state}; each must be up for site.yml")
    settings = {"np": str(_slots(entries))} | _gpus(entries.get("GRES"))
    if state in ("DOWN", "DRAIN", "FAIL", "FAILING"):
        settings["state"] = "offline"
    if features := entries.first("FEATURES", "FEATURE"):
        settings["properties"] = features.read(str)
    if megabytes := entries.read("REALMEMORY", parse_count, 0):
        megabytes -= entries.read("MEMSPECLIMIT", parse_count, 0)
        settings["resources_available.mem"] = f"{megabytes}mb"
    for name in names:
        if (_NODE, name) in site.configuration:
            raise Failure(f"{line}: {name} is at {site.line((_NODE, name))} too; keep one", 2)
        site.create((_NODE, name), line.where)
        for attribute, value in settings.items():
            site.set((_NODE, name), attribute, value, line.where)
    if given := entries.first("NODEADDR", "NODEHOSTNAME"):
        addresses = given.read(hostlists.expand)
        if len(addresses) != len(names) or len(set(addresses)) < len(names):
            raise Failure(f"{given}: each of the {len(names)} nodes must be a host of its own", 2)
        site.logins.update(
            each for each in zip(names, addresses, strict=True) if each[0] != each[1]
        )


def _slots(entries: Entries) -> int:
    """A slot is what Slurm calls a CPU."""
    boards = entries.read("BOARDS", parse_count, 1)
    sockets = entries.read(
        "SOCKETS", parse_count, boards * entries.read("SOCKETSPERBOARD", parse_count, 1)
    )
    per_socket = (
        entries.read(name, parse_count, 1) for name in ("CORESPERSOCKET", "THREADSPERCORE")
    )
    total = sockets * prod(per_socket)
    given = entries.first("CPUS", "PROCS")
    return given.read(parse_count) if given else total


def _gpus(gres: ConfigEntry | None) -> dict[str, str]:
    if gres is None:
        return {}
    items = split_list(re.sub(r"\([^)]*\)", "", gres.read(str)))  # without the sockets, as (S:0-1)
    gpus = [found for item in items if (found := _GPUS.fullmatch(item))]
    if others := [item for item in items if not _GPUS.fullmatch(item)]:
        gres.leave(f"{', '.join(others)} is no GPU; define it in pbs_resources")
    settings = {"gpus": str(sum(int(found[2] or 1) for found in gpus))} if gpus else {}
    models = {found[1] for found in gpus}
    if len(models) > 1:
        gres.leave("the GPUs count, but have no type, since a job may get any GPU of its node")
    elif models and (model := models.pop()):
        settings["resources_available.gpu_type"] = model
    return settings


def _add_partition(slurm: SlurmConfig, site: OldSite, entries: Entries) -> set[str]:
    """Returns its nodes."""
    line = entries["PARTITIONNAME"]
    key = _QUEUE, line.read(str)
    if key in site.configuration:
        raise Failure(f"{line}: it is at {site.line(key)} too; keep one", 2)
    site.create(key, line.where)
    enabled, started = entries.read("STATE", _partition_state, _STATES["UP"])
    nodes = _named_nodes(slurm, site, entries["NODES"]) if "NODES" in entries else []
    if nodes:
        site.confine(key[1], nodes, line.where)
    else:
        enabled = started = False
        site.notes.append(f"{line}: it has no nodes, so its queue is switched off")
    settings: dict[str, object] = {
        "queue_type": "Execution",
        "enabled": enabled,
        "started": started,
    }
    most = entries.read("MAXTIME", parse_minutes, 0)
    default = entries.read("DEFAULTTIME", parse_minutes, 0) or most
    for bound, minutes in ("max", most), ("default", min(default, most or default)):
        settings |= {f"resources_{bound}.walltime": minutes * 60} if minutes else {}
    if tier := entries.first("PRIORITYTIER", "PRIORITY"):
        settings["Priority"] = tier.read(parse_count)
    if (groups := entries.read("ALLOWGROUPS", str, "ALL")).upper() != "ALL":
        settings |= {"acl_groups": groups, "acl_group_enable": True, "acl_group_sloppy": True}
    sharing = entries.first("OVERSUBSCRIBE", "SHARED")
    if sharing and sharing.value.upper() == "EXCLUSIVE":
        settings["resources_default.naccesspolicy"], sharing.taken = "singlejob", True
    for attribute, value in settings.items():
        site.set(key, attribute, value, line.where)
    _add_amounts(site, key, entries, _MEMORY | _BOUNDS)
    if entries.read("DEFAULT", parse_flag, False):
        site.set(SERVER, "default_queue", key[1], line.where)
    return set(nodes)


def _partition_state(text: str) -> tuple[bool, bool]:
    if text.upper() not in _STATES:
        raise ValueError(f"choose one of {', '.join(_STATES)}")
    return _STATES[text.upper()]


def _named_nodes(
    slurm: SlurmConfig, site: OldSite, entry: ConfigEntry, in_set: bool = False
) -> list[str]:
    known = site.every(_NODE)
    sets = {} if in_set else {each["NODESET"].read(str): each for each in slurm.every("NODESET")}
    nodes: list[str] = []
    for name in entry.read(hostlists.expand):
        if name in known or name.upper() == "ALL":
            nodes += [name] if name in known else known
        elif name in sets:
            feature = sets[name].read("FEATURE", str, "")
            nodes += (n for n, v in known.items() if feature in split_list(v.get("properties", "")))
            if "NODES" in sets[name]:
                nodes += _named_nodes(slurm, site, sets[name]["NODES"], in_set=True)
        else:
            advice = did_you_mean(name, known) or "".join(f"; {each}" for each in slurm.missing)
            raise Failure(f"{entry}: no NodeName has {name}{advice}", 2)
    return list(dict.fromkeys(nodes))


def _add_amounts(
    site: OldSite, key: Key, entries: Entries, amounts: dict[str, tuple[str, str]]
) -> None:
    for name, (attribute, unit) in amounts.items():
        if (entry := entries.get(name)) and entry.read(str.upper) not in _UNLIMITED:
            site.set(key, attribute, f"{entry.read(parse_count)}{unit}", entry.where)


def _add_parameters(parameters: Entries, site: OldSite, source: str) -> None:
    site.set(SERVER, "scheduling", True, source)
    private = parameters.get("PRIVATEDATA")
    site.set(SERVER, "query_other_jobs", not (private and "jobs" in private.value.lower()), source)
    if private and private.value.lower() == "jobs":
        private.taken = True
    _add_amounts(
        site, SERVER, parameters, _MEMORY | {n: (ours, "") for n, ours in _NUMBERS.items()}
    )
    if minutes := parameters.read("PRIORITYDECAYHALFLIFE", parse_minutes, 0):
        site.set(SERVER, "fairshare_half_life", minutes * 60, source)
    for licence in parameters.read("LICENSES", split_list, ()):
        name, _, count = licence.replace("*", ":").partition(":")
        site.set(SERVER, f"resources_available.{name}", count or 1, parameters["LICENSES"].where)


def _add_preemption(slurm: SlurmConfig, site: OldSite, nodes: dict[str, set[str]]) -> None:
    """A partition preempts those of a lower tier with which it shares nodes."""
    kind = slurm.parameters.get("PREEMPTTYPE")
    if not kind or kind.value.lower() != "preempt/partition_prio":
        return
    kind.taken = True
    tiers = {name: int(values.get("Priority", 1)) for name, values in site.every(_QUEUE).items()}
    for entries in slurm.every("PARTITIONNAME"):
        victim, entry = entries["PARTITIONNAME"].value, entries.get("PREEMPTMODE")
        entry = entry or slurm.parameters.get("PREEMPTMODE")
        modes = set(split_list(entry.read(str.lower))) if entry else set()
        mode = modes & {"requeue", "suspend", "cancel"}
        if entry and modes - mode - {"off", "gang"}:
            entry.leave("a victim is requeued, suspended or cancelled here; set preempt_mode")
        above = [
            n for n, tier in tiers.items() if tier > tiers[victim] and nodes[n] & nodes[victim]
        ]
        if not (entry and mode and above):
            continue
        site.set((_QUEUE, victim), "preempt_mode", mode.pop(), entry.where)
        grace = entries.read("GRACETIME", parse_count, 0)
        site.set((_QUEUE, victim), "preempt_grace_time", grace, entry.where)
        for name in above:
            site.set((_QUEUE, name), "preempts", victim, entry.where, "+=")
