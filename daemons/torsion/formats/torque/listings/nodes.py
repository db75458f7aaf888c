"""Writes nodes as pbsnodes shows them."""

from datetime import tzinfo

from torsion.formats.reasons import sentence
from torsion.formats.torque.listings.documents import Attributes, plain
from torsion.model.cluster.hostnames import short_name
from torsion.model.cluster.node import GPU_TYPE, Node
from torsion.model.job.ranges import Ranges
from torsion.model.units import format_size
from torsion.protocol.client.replies import NodeRow

# Nothing listens on these. They are Torque's defaults, shown for the programs that read them.
_PORTS = {"mom_service_port": "15002", "mom_manager_port": "15003"}
_CONSTANT = {"power_state": "Running", "ntype": "cluster", **_PORTS}
_ALWAYS_SHOWN = tuple(f"resources_available.{name}" for name in ("host", "mem", "vnode"))

SUMMARY_HEADER = (
    "vnode           state           OS       hardware host            queue        mem     ncpus"
    "   nmics   ngpus  comment\n"
    "--------------- --------------- -------- -------- --------------- ---------- -------- -------"
    " ------- ------- ---------\n"
)
JOBS_HEADER = (
    "                                                        mem       ncpus   nmics   ngpus\n"
    "vnode           state           njobs   run   susp      f/t        f/t     f/t     f/t"
    "   jobs\n"
    "--------------- --------------- ------ ----- ------ ------------ ------- ------- -------"
    " -------\n"
)


def note_of(row: NodeRow, zone: tzinfo) -> str:
    """Joins the operator's note and the server's reason why the node is out of service."""
    reason = sentence(row.reason, zone) if row.reason else ""
    return "; ".join(filter(None, (plain(row.node.note), reason)))


def node_attributes(row: NodeRow, zone: tzinfo) -> Attributes:
    node = row.node
    jobs = (
        f"{Ranges.of((slot, slot) for slot in job.slots)}/{job.job_id}"
        for job in sorted(row.jobs, key=lambda job: job.slots)
    )
    every: Attributes = [
        ("state", ",".join(row.states)),
        ("power_state", _CONSTANT["power_state"]),
        ("np", node.np),
        ("properties", ",".join(node.properties)),
        ("ntype", _CONSTANT["ntype"]),
        ("jobs", ",".join(jobs)),
        ("status", ",".join(f"{name}={value}" for name, value in row.status.items())),
        ("note", note_of(row, zone)),
        *((name, node.kept.get(name, port)) for name, port in _PORTS.items()),
        ("gpus", node.gpus),
        ("gpu_status", ",".join(_gpu_status(row))),
        *_site_resources(node).items(),
        *((f"resources_assigned.{name}", amount) for name, amount in row.assigned.items()),
        *node.rules.items(),
        *((name, value) for name, value in node.kept.items() if name not in _CONSTANT),
    ]
    return [(name, value) for name, value in every if value]


def _gpu_status(row: NodeRow) -> list[str]:
    """Returns an entry for each GPU, under Torque's names where it has them."""
    taken = {gpu for job in row.jobs for gpu in job.gpus}
    entries = []
    for number, gpu in enumerate(row.node.hardware.gpu_list):
        state = "Unavailable" if gpu.fault else "Exclusive" if number in taken else "Unallocated"
        facts = {
            "gpu_id": gpu.address,
            "gpu_uuid": gpu.uuid,
            "gpu_product_name": gpu.model,
            "gpu_memory_total": gpu.memory and f"{gpu.memory >> 20} MB",
            "gpu_state": state,
            "gpu_fault": gpu.fault and sentence(gpu.fault),
        }
        values = {name: str(value).replace(",", "").split(";")[0] for name, value in facts.items()}
        text = ";".join(f"{name}={values[name]}" for name in facts if facts[name])
        entries.append(f"gpu[{number}]={text}")
    return entries


def pro_node_attributes(row: NodeRow, zone: tzinfo, for_json: bool = False) -> Attributes:
    node, jobs = row.node, row.jobs
    slots = [f"{job.job_id}/{slot}" for job in jobs for slot in job.slots]
    every: Attributes = [
        ("Mom", node.name),
        ("ntype", "PBS"),
        ("state", _pro_state(row)),
        ("pcpus", node.hardware.cores or node.np),
        ("jobs", [job.job_id for job in jobs] if for_json else ", ".join(slots)),
        ("resources_available.host", short_name(node.name)),
        ("resources_available.mem", f"{node.memory // 1024}kb"),
        ("resources_available.ncpus", node.np),
        ("resources_available.ngpus", node.gpus),
        ("resources_available.vnode", node.name),
        *((f"resources_available.{name}", "True") for name in node.properties),
        *(each for each in _site_resources(node).items() if each[0] not in _ALWAYS_SHOWN),
        ("resources_assigned.mem", f"{sum(job.memory for job in jobs) // 1024}kb"),
        ("resources_assigned.ncpus", len(slots)),
        ("resources_assigned.ngpus", sum(len(job.gpus) for job in jobs)),
        *((f"resources_assigned.{name}", amount) for name, amount in row.assigned.items()),
        *node.rules.items(),
        ("comment", note_of(row, zone)),
    ]
    return [(name, value) for name, value in every if value or value == 0]


def _site_resources(node: Node) -> dict[str, str]:
    """What was set, with the models of GPU that pbs_mom found."""
    values = {name: ",".join(node.values(name)) for name in (*node.resources, GPU_TYPE)}
    return {f"resources_available.{name}": value for name, value in values.items() if value}


def _pro_state(row: NodeRow) -> str:
    return ",".join(row.states).replace("job-exclusive", "job-busy")


def node_block(name: str, attributes: Attributes) -> str:
    lines = "".join(f"     {key} = {plain(value)}\n" for key, value in attributes)
    return f"{name}\n{lines}\n"


def state_line(row: NodeRow, note: str = "") -> str:
    start, states = f"{row.node.name:<20}", ",".join(row.states)
    return f"{start} {states:<26} {note}\n" if note else f"{start} {states}\n"


def summary_line(row: NodeRow, zone: tzinfo) -> str:
    node = row.node
    system = plain(row.status.get("opsys", "--"))
    return (
        f"{node.name:<15} {_pro_state(row):<15} {system:<8.8} {'--':<8} {short_name(node.name):<15}"
        f" {node.rules.get('queue', '--'):<10} {_whole(node.memory):>8} {node.np:>7} {0:>7}"
        f" {node.gpus:>7} {note_of(row, zone) or '--'}\n"
    )


def jobs_line(row: NodeRow) -> str:
    node, jobs = row.node, row.jobs
    suspended = sum(job.suspended for job in jobs)
    free_memory = max(0, node.memory - sum(job.memory for job in jobs))
    free_slots = max(0, node.np - sum(len(job.slots) for job in jobs))
    free_slots = 0 if "job-exclusive" in row.states else free_slots
    free_gpus = max(0, node.gpus - sum(len(job.gpus) for job in jobs))
    memory = f"{_whole(free_memory)}/{_whole(node.memory)}"
    ids = ",".join(job.job_id.partition(".")[0] for job in jobs)
    return (
        f"{node.name:<15} {_pro_state(row):<15} {len(jobs):>6} {len(jobs) - suspended:>5}"
        f" {suspended:>6} {memory:>12} {f'{free_slots}/{node.np}':>7} {'0/0':>7}"
        f" {f'{free_gpus}/{node.gpus}':>7} {ids or '--'}\n"
    )


def _whole(size: int) -> str:
    """PBS Pro shows no fractions, and its readers expect none."""
    unit = 1 << 30 if size >= 1 << 30 else 1 << 20
    return f"{size // unit}{format_size(unit)[1:]}" if size else "0kb"
