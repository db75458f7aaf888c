"""What `scontrol show` prints of nodes, partitions, reservations and the configuration."""

from collections.abc import Iterator, Sequence

from torsion.formats.slurm import VERSION, hostlists
from torsion.formats.slurm.listings.columns import NULL, pairs
from torsion.formats.slurm.listings.job_record import Line
from torsion.formats.slurm.listings.node_view import NodeView
from torsion.formats.slurm.partitions import Partition
from torsion.formats.slurm.times import TimeFormat
from torsion.formats.slurm.values import UNLIMITED, clock, size
from torsion.model.cluster.reservation import Reservation
from torsion.model.job.spec import MAX_ARRAY_SIZE
from torsion.protocol.client.replies import Description


def _resources(cpus: int, megabytes: int, **others: int) -> str:
    amounts = {"cpu": cpus, "mem": megabytes and size(megabytes), **others}
    amounts["gres/gpu"] = amounts.pop("gpus", 0)
    return pairs({name: amount for name, amount in amounts.items() if amount}, ",")


def node_lines(view: NodeView, partitions: Sequence[Partition], time: TimeFormat) -> Iterator[Line]:
    node, status = view.node, view.row.status
    system = status.get("uname", "").split(" ")
    yield {"NodeName": node.name, "Arch": node.hardware.arch or NULL, "CoresPerSocket": "1 "}
    yield {
        "CPUAlloc": view.used_cpus,
        "CPUEfctv": node.np,
        "CPUTot": node.np,
        "CPULoad": status.get("loadave", "N/A"),
    }
    yield {"AvailableFeatures": view.features}
    yield {"ActiveFeatures": view.features}
    yield {"Gres": view.gres(node.gpus)}
    yield {"NodeAddr": node.name, "NodeHostName": node.name, "Version": VERSION}
    if any(system):
        yield {"OS": " ".join((system[0], *system[2:-1], ""))}
    yield {
        "RealMemory": view.megabytes,
        "AllocMem": view.used_megabytes,
        "FreeMem": view.free_megabytes,
        "Sockets": node.np,
        "Boards": 1,
    }
    yield {
        "State": "+".join(view.flags).upper(),
        "ThreadsPerCore": 1,
        "TmpDisk": 0,
        "Weight": 1,
        "Owner": "N/A",
        "MCS_label": "N/A",
    }
    yield {"Partitions": ",".join(each.queue.name for each in partitions if each.has(node)) + " "}
    yield {"CfgTRES": _resources(node.np, view.megabytes, billing=node.np, gpus=node.gpus)}
    yield {"AllocTRES": _resources(view.used_cpus, view.used_megabytes, gpus=view.used_gpus)}
    if view.is_out:
        yield {"Reason": view.reason + f" [slurm@{time(node.down_since)}]" * node.down}
    elif node.note:
        yield {"Comment": node.note}


def partition_lines(partition: Partition, nodes: Sequence[NodeView]) -> Iterator[Line]:
    own = [view for view in nodes if partition.has(view.node)]
    cpus, most, default = (
        sum(v.node.np for v in own),
        partition.most_seconds,
        partition.default_seconds,
    )
    yield {"PartitionName": partition.queue.name}
    yield {"AllowGroups": partition.groups or "ALL", "AllowAccounts": "ALL", "AllowQos": "ALL"}
    yield {"AllocNodes": "ALL", "Default": "YES" if partition.is_default else "NO", "QoS": "N/A"}
    yield {
        "DefaultTime": clock(default) if default else "NONE",
        "DisableRootJobs": "NO" if partition.cluster.settings.items("acl_roots") else "YES",
        "ExclusiveUser": "NO",
        "GraceTime": 0,
        "Hidden": "NO",
    }
    yield {
        "MaxNodes": partition.most_nodes or UNLIMITED,
        "MaxTime": clock(most) if most else UNLIMITED,
        "MinNodes": 0,
        "LLN": "NO",
        "MaxCPUsPerNode": UNLIMITED,
    }
    yield {"Nodes": hostlists.compress(view.node.name for view in own) or NULL}
    yield {
        "PriorityJobFactor": 1,
        "PriorityTier": 1,
        "RootOnly": "NO",
        "ReqResv": "NO",
        "OverSubscribe": "NO",
    }
    yield {"OverTimeLimit": "NONE", "PreemptMode": partition.preempt_mode}
    yield {
        "State": partition.state,
        "TotalCPUs": cpus,
        "TotalNodes": len(own),
        "SelectTypeParameters": "NONE",
    }
    yield {"JobDefaults": NULL}
    yield {"DefMemPerNode": UNLIMITED, "MaxMemPerNode": UNLIMITED}
    memory, gpus = sum(view.megabytes for view in own), sum(view.node.gpus for view in own)
    yield {"TRES": _resources(cpus, memory, node=len(own), billing=cpus, gpus=gpus)}


def is_maintenance(reservation: Reservation) -> bool:
    return not (
        reservation.users or reservation.groups or reservation.accounts or reservation.queues
    )


def reservation_lines(reservation: Reservation, now: float, time: TimeFormat) -> Iterator[Line]:
    start, end = reservation.start, reservation.end
    yield {
        "ReservationName": reservation.name,
        "StartTime": time(start),
        "EndTime": time(end or 0),
        "Duration": clock(end - start) if end else UNLIMITED,
    }
    yield {
        "Nodes": hostlists.compress(reservation.nodes),
        "NodeCnt": len(reservation.nodes),
        "PartitionName": ",".join(reservation.queues) or NULL,
        "Flags": "MAINT," * is_maintenance(reservation) + "SPEC_NODES",
    }
    yield {
        "Users": ",".join(reservation.users) or NULL,
        "Groups": ",".join(reservation.groups) or NULL,
        "Accounts": ",".join(reservation.accounts) or NULL,
        "State": "ACTIVE" if start <= now else "INACTIVE",
    }


def configuration(cluster: Description, time: TimeFormat) -> str:
    """Has the parameters that programs read, with the values that describe this cluster."""
    settings = cluster.settings
    counted = settings.each("resources_available").items()
    parameters = {
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "ClusterName": cluster.server,
        "GresTypes": "gpu",
        "JobRequeue": 1,
        "KillWait": f"{settings.number('kill_delay')} sec",
        "Licenses": ",".join(f"{name}:{count}" for name, count in counted if count.isdigit())
        or NULL,
        "MaxArraySize": settings.number("max_job_array_size") or MAX_ARRAY_SIZE,
        "MinJobAge": f"{settings.number('keep_completed')} sec",
        "NEXT_JOB_ID": settings.text("next_job_number"),
        "PropagateResourceLimits": "ALL",
        "SchedulerType": "sched/backfill",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_MEMORY",
        "SlurmctldHost[0]": cluster.host,
        "SLURM_VERSION": VERSION,
        "TorsionVersion": cluster.version,
    }
    lines = (f"{name:<23} = {value}\n" for name, value in parameters.items())
    return f"Configuration data as of {time(cluster.now)}\n{''.join(lines)}\n{ping(cluster)}"


def ping(cluster: Description) -> str:
    return f"Slurmctld(primary) at {cluster.host} is UP\n"
