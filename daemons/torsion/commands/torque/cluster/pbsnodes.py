"""pbsnodes: shows nodes, and takes them in and out of service."""

from collections.abc import Callable, Iterator
from datetime import tzinfo

from torsion import __version__
from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.torque.cluster.paging import node_pages, stream
from torsion.commands.torque.cluster.server_info import check_server, speaks_pro
from torsion.formats.node_ranges import expand_nodes
from torsion.formats.torque.listings import nodes
from torsion.formats.torque.listings.documents import JsonDocument, delimited, xml_element
from torsion.model.errors import Failure, Refused
from torsion.model.text import one_line
from torsion.protocol.client.replies import Done, NodePage, NodeRow
from torsion.protocol.client.requests import Assignment, Configure, QmgrCommand, QmgrObject

_CHANGES = ("-o", "-c", "-r", "-N", "-A", "-C")
_VIEWS = ("-l", "-x", "-S", "-F")
_NO_NODES = 2
_STATES: dict[str, Callable[[NodeRow], bool]] = {
    "all": lambda row: True,
    "up": lambda row: row.node.in_service,
    "active": lambda row: bool(row.jobs),
    "busy": lambda row: "job-exclusive" in row.states,
    "job-exclusive": lambda row: "job-exclusive" in row.states,
    "free": lambda row: "free" in row.states,
    "offline": lambda row: "offline" in row.states,
    "down": lambda row: "down" in row.states,
    "unknown": lambda row: row.node.down and not row.node.down_since,
    "state-unknown": lambda row: row.node.down and not row.node.down_since,
    "job-sharing": lambda row: False,
    "reserve": lambda row: False,
    "time-shared": lambda row: False,
}


async def pbsnodes(call: Call, arguments: Arguments) -> int:
    _check(arguments)
    try:
        await check_server(call, arguments.value("-s") or "")
        if any(flag in arguments for flag in _CHANGES):
            return await _change(call, arguments)
        return await _show(call, arguments)
    except Refused as refused:
        if "-q" in arguments:
            return 1
        raise Failure(one_line(str(refused))) from None


def _check(arguments: Arguments) -> None:
    change = [flag for flag in _CHANGES if flag in arguments][:1]
    shows = [flag for flag in ("-n", "-j") if flag in arguments]
    views = [flag for flag in _VIEWS if flag in arguments]
    for group in (("-o", "-c", "-r"), ("-N", "-A", "-C"), views, change + (views + shows)[:1]):
        if len(given := [flag for flag in group if flag in arguments]) > 1:
            raise Failure(f"conflicting options: {given[0]} does not go with {given[1]}")
    for flag, partner in (("-n", "-l"), ("-j", "-S")):
        if flag in arguments and views not in ([], [partner]):
            raise Failure(f"conflicting options: {flag} does not go with {views[0]}")
    form = (arguments.value("-F") or "json").lower()
    if form not in ("json", "dsv"):
        raise Failure(f"-F takes json or dsv, not '{one_line(form)}'")
    if "-D" in arguments and (form != "dsv" or not arguments.value("-D")):
        raise Failure("-D gives the delimiter of -F dsv; use both, as in -F dsv -D ,")
    if change and not arguments.operands:
        raise Failure(f"name the nodes for {change[0]}")


async def _change(call: Call, arguments: Arguments) -> int:
    assignments = []
    if "-o" in arguments:
        assignments.append(Assignment("state", "+=", "offline"))
    if "-c" in arguments or "-r" in arguments:
        assignments.append(Assignment("state", "-=", "offline"))
    for note in arguments.values("-N") + arguments.values("-C"):
        assignments.append(Assignment("note", "" if note in ("", "n") else "=", note))
    assignments += [Assignment("note", "+=", note) for note in arguments.values("-A")]
    names = tuple(await _named(call, list(arguments.operands)))
    await call.ask(
        Configure((QmgrCommand("set", QmgrObject.NODE, names, tuple(assignments)),)), Done
    )
    return 0


async def _named(call: Call, operands: list[str]) -> list[str]:
    """`:ib` stands for the nodes that have that property."""
    names = expand_nodes(operand for operand in operands if not operand.startswith(":"))
    for label in (operand[1:] for operand in operands if operand.startswith(":")):
        rows = [row async for page in node_pages(call) for row in page.rows]
        if not (having := [row.node.name for row in rows if row.node.has(label)]):
            raise Failure(f"no node has the property '{one_line(label)}'")
        names += having
    return list(dict.fromkeys(names))


async def _show(call: Call, arguments: Arguments) -> int:
    operands = list(arguments.operands)
    wanted = _STATES["all"]
    if "-l" in arguments and operands and operands[0].lower() in _STATES:
        wanted = _STATES[operands.pop(0).lower()]
    elif "-l" in arguments and "-a" not in arguments:
        wanted = _is_out
    layout = _Layout(arguments, call.zone, pro=await speaks_pro(call))
    opened = False
    async for page in node_pages(call, await _named(call, operands)):
        if page.rows or "-x" in arguments or "-F" in arguments:
            await stream(call, layout.page(page, filter(wanted, page.rows), first=not opened))
            opened = True
    if not opened:
        if "-q" in arguments:
            return _NO_NODES
        raise Failure("No nodes found", _NO_NODES)
    await stream(call, [layout.closing()])
    return 0


def _is_out(row: NodeRow) -> bool:
    return "down" in row.states or "offline" in row.states


class _Layout:
    def __init__(self, arguments: Arguments, zone: tzinfo, pro: bool) -> None:
        self._arguments, self._zone, self._pro = arguments, zone, pro
        self._form = (arguments.value("-F") or "").lower()
        self._document: JsonDocument | None = None

    def page(self, page: NodePage, rows: Iterator[NodeRow], first: bool) -> Iterator[str]:
        if first:
            yield self._opening(page)
        yield from map(self._row, rows)

    def _opening(self, page: NodePage) -> str:
        if self._form == "json":
            self._document = JsonDocument("nodes", page.server, __version__, page.now)
            return self._document.opening()
        openings = {"-x": "<Data>", "-j": nodes.JOBS_HEADER, "-S": nodes.SUMMARY_HEADER}
        return next((text for flag, text in openings.items() if flag in self._arguments), "")

    def _row(self, row: NodeRow) -> str:
        arguments, zone, name = self._arguments, self._zone, row.node.name
        if self._document:
            return self._document.member(name, nodes.pro_node_attributes(row, zone, for_json=True))
        if self._form == "dsv":
            attributes = nodes.pro_node_attributes(row, zone)
            return delimited(f"Name={name}", attributes, arguments.value("-D") or "|")
        if "-x" in arguments:
            return xml_element("Node", [("name", name), *nodes.node_attributes(row, zone)])
        if "-j" in arguments:
            return nodes.jobs_line(row)
        if "-S" in arguments:
            return nodes.summary_line(row, zone)
        if "-l" in arguments or "-n" in arguments:
            with_note = "-n" in arguments or self._pro
            return nodes.state_line(row, nodes.note_of(row, zone) if with_note else "")
        if self._pro or "-v" in arguments or "-H" in arguments:
            return nodes.node_block(name, nodes.pro_node_attributes(row, zone))
        return nodes.node_block(name, nodes.node_attributes(row, zone))

    def closing(self) -> str:
        if self._document:
            return self._document.closing()
        return "</Data>\n" if "-x" in self._arguments else ""


COMMANDS = (
    Command(
        name="pbsnodes",
        summary="show nodes, or take them in and out of service",
        operands="[STATE] [NODE | :PROPERTY]...",
        description="""\
Shows every node, or those named. A node is free while it has a free slot, job-exclusive when it
has none, offline when an operator took it out, and down when it is silent or sick. Its note has
the operator's words, and says why a node is out.

With -l, STATE is one of all, up, active, free, job-exclusive, offline, down and unknown.

Changes need an operator. They apply to all the named nodes or to none, and leave running jobs
alone. The exit status is 1 for an unknown node or a refusal, and 2 if there are no nodes.""",
        options=(
            Option("-a", "all nodes, which is the default"),
            Option("-l", "a line for each node that is down or offline, or in STATE"),
            Option("-n", "a line for each node, with its note"),
            Option("-x", "XML"),
            Option("-S", "a table of hardware"),
            Option("-j", "a table of what is free, and of jobs"),
            Option("-F", "PBS Pro's attributes, as json or dsv", "FORMAT", ("json", "dsv")),
            Option("-D", "the delimiter of -F dsv, in place of |", "DELIMITER"),
            Option("-v", "PBS Pro's attributes; each node is one vnode"),
            Option("-H", "the same as -v"),
            Option("-L", "cut no name to fit a table, which is the default"),
            Option("-o", "take the nodes out of service"),
            Option("-c", "return the nodes to service"),
            Option("-r", "the same as -c; a node is down only while it is silent or sick"),
            Option("-N", "set the note; an empty one, or n, clears it", "NOTE"),
            Option("-C", "the same as -N", "NOTE"),
            Option("-A", "add to the note", "NOTE"),
            Option("-s", "make sure that this is the server", "SERVER"),
            Option("-q", "print no errors"),
            Option("-d", "use `momctl -d 3 -h NODE` to diagnose a node", refused=True),
            Option("-m", "Torsion does not switch nodes on or off", "STATE", refused=True),
            Option("-p", "use `qdel -p` to purge the jobs of a dead node", refused=True),
        ),
        examples=(
            ("pbsnodes -ln", "the nodes that are out, and why"),
            ("pbsnodes -aSj", "what is free on each node"),
            ("pbsnodes -o -N 'bad disk' c07", "let c07 drain"),
            ("pbsnodes -c -N '' c07", "return it to service"),
        ),
        run=pbsnodes,
        usage_status=1,
        section=8,
    ),
)
