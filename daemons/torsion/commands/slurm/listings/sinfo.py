"""sinfo: lists the queues as partitions, and the states of their nodes."""

from functools import partial
from itertools import chain

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.slurm import conventions
from torsion.commands.slurm.conventions import NO_FEDERATION, SLURM, refused
from torsion.commands.slurm.listings import listing
from torsion.commands.slurm.listings.filters import hosts_in, with_variables
from torsion.commands.slurm.listings.repeating import ITERATE, repeated
from torsion.commands.torque.cluster.paging import stream
from torsion.formats.slurm import hostlists
from torsion.formats.slurm.listings import columns
from torsion.formats.slurm.listings.columns import Column
from torsion.formats.slurm.listings.node_view import NodeView, parse_node_states
from torsion.formats.slurm.listings.sinfo_fields import FIELDS, Group, groups_of
from torsion.formats.slurm.partitions import partitions_of
from torsion.formats.slurm.times import TimeFormat
from torsion.formats.slurm.values import UNLIMITED, clock
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Describe

_VARIABLES = {"SINFO_PARTITION": "--partition", "SINFO_SORT": "--sort"}
# The usual and the long format of each kind of listing. {P} and {N} fit the longest name.
_FORMATS = {
    "--summarize": ("%{P}P %.5a %.10l %.16F %N",) * 2,
    "--Node": (
        "%{N}N %.6D %.{P}P %6t",
        "%{N}N %.6D %.{P}P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E",
    ),
    "--list-reasons": ("%20E %9u %19H %N", "%20E %12U %19H %6t %N"),
    "": ("%{P}P %.5a %.10l %.6D %.6t %N", "%{P}P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"),
}


async def sinfo(call: Call, arguments: Arguments) -> int:
    arguments = with_variables(call, arguments, _VARIABLES)
    conventions.check_clusters(call, arguments.value("--clusters"))
    return await repeated(call, arguments, partial(_show, call, arguments))


async def _show(call: Call, arguments: Arguments) -> None:
    cluster = await call.ask(Describe(), Description)
    time = TimeFormat(call.zone, call.environment)
    if "--reservation" in arguments:
        await call.out(_reservations(cluster, time, "--noheader" not in arguments))
        return
    nodes = _chosen(arguments, await listing.node_views(call, cluster))
    names = (arguments.value("--partition") or "").split(",")
    partitions = [
        each for each in partitions_of(cluster) if names == [""] or each.queue.name in names
    ]
    widths = {
        "P": max([9, *(len(each.queue.name) + each.is_default for each in partitions)]),
        "N": max([9, *(len(view.node.name) for view in nodes)]),
    }
    shown, by_node = _columns(call, arguments, widths), "--Node" in arguments
    members = ((each, [view for view in nodes if each.has(view.node)]) for each in partitions)
    groups = groups_of(members, shown, time, "--exact" in arguments, by_node)
    if by_node or "--sort" in arguments:
        FIELDS.sort(groups, arguments.value("--sort") or "N")
    else:
        FIELDS.sort(groups, "-t" if columns.letters_in(shown) & set("tTE") else "")
        groups.sort(key=lambda group: group.partition.queue.position)
    heading = []
    if "--noheader" not in arguments:
        heading = (
            [time.heading(cluster.now)] if "--long" in arguments or "--iterate" in arguments else []
        )
        heading.append(columns.heading(shown))
    await stream(call, chain(heading, columns.lines(shown, groups)))


def _chosen(arguments: Arguments, nodes: list[NodeView]) -> list[NodeView]:
    if (typed := arguments.value("--nodes")) is not None:
        names = set(hosts_in(typed))
        nodes = [
            view for view in nodes if not names.isdisjoint((view.node.name, *view.node.aliases))
        ]
    if typed := arguments.value("--states"):
        wanted, combine = parse_node_states(typed), all if "&" in typed else any
        nodes = [view for view in nodes if combine(map(view.is_in, wanted))]
    elif "--list-reasons" in arguments:
        nodes = [view for view in nodes if view.is_out]
    if ("--dead" in arguments) != ("--responding" in arguments):
        nodes = [view for view in nodes if view.node.down == ("--dead" in arguments)]
    return nodes


def _columns(call: Call, arguments: Arguments, widths: dict[str, int]) -> list[Column[Group]]:
    chosen = [each for each in arguments.options if each[0] in ("--format", "--Format")]
    kind = next((flag for flag in _FORMATS if flag in arguments), "")
    usual = _FORMATS[kind]["--long" in arguments].format_map(widths)
    usual = (not kind and conventions.variable(call, "SINFO_FORMAT")) or usual
    flag, text = chosen[-1] if chosen else ("--format", usual)
    if flag == "--Format":
        return FIELDS.long_format(text)
    for letter, width in (*widths.items(), ("R", widths["P"])):
        text = text.replace(f"%#{letter}", f"%{width}{letter}")
    return FIELDS.short_format(text, all_suffix=" ")


def _reservations(cluster: Description, time: TimeFormat, with_heading: bool) -> str:
    if not cluster.reservations:
        return "No reservations in the system\n"
    rows = [("RESV_NAME", "STATE", "START_TIME", "END_TIME", "DURATION", "NODELIST")] * with_heading
    for each in (reservation.occurrence(cluster.now) for reservation in cluster.reservations):
        state = "ACTIVE" if each.start <= cluster.now else "INACTIVE"
        length = clock(each.end - each.start) if each.end else UNLIMITED
        times = time(each.start), time(each.end or 0)
        rows.append((each.name, state, *times, length, hostlists.compress(each.nodes)))
    width = max(len(row[0]) for row in rows)
    return "".join(
        "{1:{0}}  {2:>8}  {3:>19}  {4:>19}  {5:>11}  {6}\n".format(width, *row) for row in rows
    )


SINFO = Command(
    name="sinfo",
    summary="list partitions and the states of their nodes, as on Slurm",
    operands="",
    description="""\
A partition is a queue, and its nodes are those that the queue's jobs may use. A node that is
offline or sick is drained, and one whose pbs_mom is silent is down*.

In a format, %P is the partition, %l its time limit, %D the number of nodes, %N their names, %T or
%t their state, %c CPUs, %m megabytes, %G GPUs, %f features and %E why they are out. %9P gives a
field a width, and %.9P aligns it on the right. %all shows every field.""",
    options=(
        Option("--all -a --hide --local --noconvert", "no partition is hidden"),
        conventions.CLUSTERS_OPTION,
        Option("--dead -d", "only nodes that are silent"),
        Option("--exact -e", "give nodes of different sizes a line each"),
        Option("--format -o", "the fields by their letters, such as '%P %D %G'", "FORMAT"),
        Option("--Format -O", "the fields by their names, such as nodelist,gresused", "FORMAT"),
        ITERATE,
        Option("--list-reasons -R", "the nodes that are out, and why"),
        Option("--long -l", "more fields"),
        Option("--Node -N", "a line for each node in each partition"),
        Option("--nodes -n", "only these nodes", "NODES"),
        Option("--noheader -h", "leave out the heading"),
        Option("--partition -p", "only these partitions", "LIST"),
        Option("--reservation -T", "list the reservations"),
        Option("--responding -r", "only nodes that are not silent"),
        Option("--sort -S", "the letters of the fields to sort by, such as P,-t", "LIST"),
        Option("--states -t", "only nodes in these states, such as idle,mix", "LIST"),
        Option("--summarize -s", "a line for each partition"),
        Option("--verbose -v", "there is nothing more to report"),
        conventions.USAGE_OPTION,
        conventions.VERSION_OPTION,
        refused("--federation", NO_FEDERATION),
        refused("--json --yaml", "use --format, or pbsnodes -x"),
    ),
    examples=(
        ("sinfo -N -o '%N %c %m %G %T'", "The size and state of each node."),
        ("sinfo -R", "Which nodes are out, and why."),
    ),
    run=sinfo,
    usage_status=1,
    conventions=SLURM,
)
COMMANDS = (SINFO,)
