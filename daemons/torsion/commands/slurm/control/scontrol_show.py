"""`scontrol show`, for jobs, nodes, partitions, reservations, lists of hosts and the settings."""

from collections.abc import Awaitable, Callable, Iterable, Sequence

from torsion.commands.framework.call import Call
from torsion.commands.slurm import conventions
from torsion.commands.slurm.listings import listing
from torsion.commands.slurm.listings.filters import hosts_in
from torsion.commands.torque.cluster.paging import stream
from torsion.formats.slurm import hostlists
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.listings import cluster_records
from torsion.formats.slurm.listings.job_record import Line, job_lines, record
from torsion.formats.slurm.partitions import partitions_of
from torsion.formats.slurm.submission.refusals import UNKNOWN_JOB
from torsion.formats.slurm.times import TimeFormat
from torsion.model.cluster.hostnames import natural_order
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Describe, JobFilter

_HOST_FILE_BYTES = 1 << 20
_Records = Iterable[Iterable[Line]]


async def show(call: Call, words: Sequence[str], oneliner: bool) -> int:
    entity, _, name = words[0].partition("=")
    name = name or ",".join(words[1:])
    fitting = [each for each in (*_RECORDS, *_TEXTS) if each.startswith(entity.lower())]
    if not entity or not fitting:
        phrase = f"invalid entity:{entity[:60]} for keyword:show "
        raise SlurmError(phrase, f"it shows {', '.join((*_RECORDS, *_TEXTS))}", bare=True)
    if fitting[0] in _TEXTS:
        await call.out(await _TEXTS[fitting[0]](call, name))
        return 0
    try:
        records = await _RECORDS[fitting[0]](call, name)
    except _Absent as absent:
        await call.out(f"{absent}\n")
        return int(bool(name))
    await stream(call, (record(lines, oneliner) for lines in records))
    return 0


class _Absent(Exception):
    """There is nothing to show, which Slurm says on stdout."""


async def _jobs(call: Call, name: str) -> _Records:
    context = listing.new_context(call)
    if name:
        jobs = listing.parse_ids([name], f"scontrol_print_job error: {UNKNOWN_JOB}")
        if not (views := await listing.named_views(call, context, jobs)):
            raise SlurmError(f"slurm_load_jobs error: {UNKNOWN_JOB}", bare=True)
    elif not (views := await listing.listed_views(call, context, JobFilter(), ended=True)):
        raise _Absent("No jobs in the system")
    await listing.add_node_size(call, context, views)
    await listing.add_group_ids(context, views)
    await listing.add_positions(call, context, views, estimates=True)
    return (job_lines(view, call.zone) for view in views)


async def _nodes(call: Call, name: str) -> _Records:
    cluster = await call.ask(Describe(), Description)
    views = await listing.node_views(call, cluster)
    if name:
        known = {each: view for view in views for each in (view.node.name, *view.node.aliases)}
        if missing := [host for host in hosts_in(name) if host not in known]:
            raise _Absent(f"Node {missing[0][:80]} not found")
        views = [known[host] for host in hosts_in(name)]
    partitions, time = partitions_of(cluster), TimeFormat(call.zone, call.environment)
    return (cluster_records.node_lines(view, partitions, time) for view in views)


async def _partitions(call: Call, name: str) -> _Records:
    cluster = await call.ask(Describe(), Description)
    partitions = [each for each in partitions_of(cluster) if name in ("", each.queue.name)]
    if not partitions:
        raise _Absent(f"Partition {name[:80]} not found" if name else "No partitions in the system")
    nodes = await listing.node_views(call, cluster)
    return (cluster_records.partition_lines(each, nodes) for each in partitions)


async def _reservations(call: Call, name: str) -> _Records:
    cluster, time = await call.ask(Describe(), Description), TimeFormat(call.zone, call.environment)
    found = [
        each.occurrence(cluster.now) for each in cluster.reservations if name in ("", each.name)
    ]
    if not found:
        raise _Absent(
            f"Reservation {name[:80]} not found" if name else "No reservations in the system"
        )
    return (cluster_records.reservation_lines(each, cluster.now, time) for each in found)


async def _configuration(call: Call, name: str) -> str:
    cluster = await call.ask(Describe(), Description)
    return cluster_records.configuration(cluster, TimeFormat(call.zone, call.environment))


async def _hostnames(call: Call, name: str) -> str:
    if not (text := name or conventions.variable(call, "SLURM_JOB_NODELIST")):
        raise SlurmError("host list is empty", "name the hosts, or run this inside a job")
    return "".join(f"{host}\n" for host in hosts_in(text))


async def _hosts(call: Call, name: str) -> list[str]:
    if not name.startswith("/"):
        return hosts_in(name)
    try:
        data = await call.read_file(name, _HOST_FILE_BYTES)
    except OSError as error:
        raise SlurmError(f"Can not open {name}", error.strerror or "") from None
    return hosts_in(data.decode("utf-8-sig", errors="replace"))


async def _hostlist(call: Call, name: str) -> str:
    return hostlists.compress(await _hosts(call, name)) + "\n"


async def _sorted_hostlist(call: Call, name: str) -> str:
    return hostlists.compress(sorted(await _hosts(call, name), key=natural_order)) + "\n"


_RECORDS: dict[str, Callable[[Call, str], Awaitable[_Records]]] = {
    "jobs": _jobs,
    "jobid": _jobs,
    "nodes": _nodes,
    "nodename": _nodes,
    "partitions": _partitions,
    "partitionname": _partitions,
    "reservations": _reservations,
}
_TEXTS: dict[str, Callable[[Call, str], Awaitable[str]]] = {
    "configuration": _configuration,
    "hostnames": _hostnames,
    "hostlist": _hostlist,
    "hostlistsorted": _sorted_hostlist,
}
