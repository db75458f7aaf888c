"""Maui's commands for reservations: setres, showres and releaseres."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.torque.cluster.paging import node_pages, stream
from torsion.commands.torque.cluster.server_info import describe
from torsion.formats import maui
from torsion.formats.node_ranges import expand_nodes
from torsion.model.cluster.reservation import Reservation
from torsion.model.errors import Code, Failure, Refused, listed
from torsion.model.resources.placement import FreeResources
from torsion.model.text import one_line
from torsion.model.units import parse_count, parse_duration, parse_size
from torsion.protocol.client.replies import Done, NodeRow
from torsion.protocol.client.requests import Reserve, Unreserve

_TASKS = re.compile(r"TASKS\s*(?:==|>=|=)\s*([1-9][0-9]{0,8})", re.IGNORECASE)
_LAST_TIME = 32503680000  # the year 3000


async def setres(call: Call, arguments: Arguments) -> int:
    if not arguments.operands:
        raise Failure("say which nodes: ALL, their names, a regular expression or TASKS==N", 2)
    server = await describe(call)
    # This is checked before the regular expression is run, which could keep trqauthd busy.
    if server.role == "user":
        raise Refused(Code.UNAUTHORIZED, "making a reservation needs operator rights")
    start, end = _period(arguments, datetime.fromtimestamp(server.now, call.zone))
    features = _names(arguments, "-f")
    rows = [row async for page in node_pages(call) for row in page.rows]
    rows = [row for row in rows if all(map(row.node.has, features))]
    part = _part(arguments)
    overlapping = [each for each in server.reservations if _overlaps(each, start, end)]
    taken = {node for each in overlapping for node in each.nodes}
    chosen = {
        row.node.name: row
        for text in arguments.operands
        for row in _pick(text, rows, taken, part[0])
    }
    _require_room(part, chosen.values())
    users, groups, accounts, queues = (_names(arguments, f) for f in ("-u", "-g", "-a", "-q"))
    name, admitted = arguments.value("-n") or "", (users, groups, accounts, queues)
    wanted = Reservation(name, tuple(chosen), start, end, *admitted, *part)
    name = (await call.ask(Reserve(wanted), Done)).lines[0]
    slots_on = {name: wanted.slots_on(row.node.np) for name, row in chosen.items()}
    slots = sum(slots_on.values())
    size = f"{len(chosen)} node{'s' * (len(chosen) > 1)} ({slots} task{'s' * (slots > 1)})"
    await call.out(f"reservation created\n\nreservation '{name}' created on {size}\n")
    await stream(call, (f"{node}:{count}\n" for node, count in slots_on.items()))
    if shared := [
        each.name
        for each in overlapping
        if chosen.keys() & each.nodes and not (each.partial and wanted.partial)
    ]:
        note = f"it overlaps {listed(shared)}; only jobs that all of them admit can run there"
        await call.err(f"setres: {note}\n")
    if running := dict.fromkeys(t.job_id for row in chosen.values() for t in row.jobs):
        note = f"jobs that are running there are not stopped, even at its start: {listed(running)}"
        await call.err(f"setres: {note}\n")
    return 0


async def showres(call: Call, arguments: Arguments) -> int:
    server = await describe(call)
    known = {each.name: each for each in server.reservations}
    for name in arguments.operands:
        if name not in known:
            raise Failure(f"there is no reservation '{name[:80]}'; there are: {listed(known)}")
    np = {row.node.name: row.node.np async for page in node_pages(call) for row in page.rows}
    shown = [known[name] for name in arguments.operands or known]
    await stream(call, maui.reservation_table(shown, np, server.now, call.zone, "-n" in arguments))
    return 0


async def releaseres(call: Call, arguments: Arguments) -> int:
    if not arguments.operands:
        raise Failure("name a reservation; showres lists them", 2)
    status = 0
    for name in arguments.operands:
        try:
            await call.ask(Unreserve(name), Done)
        except Refused as refusal:
            await call.err(one_line(f"releaseres: {refusal}") + "\n")
            status = status or refusal.code.exit_status
        else:
            await call.out(f"released User reservation '{name}'\n")
    return status


def _part(arguments: Arguments) -> tuple[int, int, int]:
    """The slots, GPUs and memory to take of each node."""
    count = partial(parse_count, least=1)
    slots, gpus = arguments.read("--slots", count), arguments.read("--gpus", count)
    memory = arguments.read("--mem", parse_size)
    if memory == 0:  # It would mean the whole node.
        raise Failure("--mem must be more than 0", 2)
    return slots or 0, gpus or 0, memory or 0


def _require_room(part: tuple[int, int, int], rows: Iterable[NodeRow]) -> None:
    for row in rows:
        whole = FreeResources.whole(row.node)
        has = {"slots": whole.slots, "GPUs": row.node.gpus, "bytes of memory": whole.memory}
        for (unit, most), wanted in zip(has.items(), part, strict=True):
            if wanted > most:
                detail = f"{row.node.name} has {most} {unit}, so {wanted} cannot be reserved there"
                raise Refused(Code.BAD_VALUE, f"{detail}; reserve less, or other nodes")


def _overlaps(reservation: Reservation, start: float, end: float | None) -> bool:
    """The server gives the times of a recurring one's next occurrence, and more will follow."""
    if reservation.recurrence:
        reservation = replace(reservation, end=None)
    period = next(reservation.periods(start), None)
    return period is not None and period[0] < (end or _LAST_TIME)


def _names(arguments: Arguments, flag: str) -> tuple[str, ...]:
    values = arguments.values(flag)
    # A directory's group may have a blank in its name, as `domain users` does.
    pieces = re.split("[:,]" if flag == "-g" else r"[\s:,]", ",".join(values))
    names = tuple(dict.fromkeys(filter(None, map(str.strip, pieces))))
    if values and not names:  # an unset shell variable must not turn it into maintenance
        raise Failure(f"{flag} has an empty value", 2)
    return names


def _period(arguments: Arguments, now: datetime) -> tuple[float, float | None]:
    if "-e" in arguments and "-d" in arguments:
        raise Failure("give an end with -e or a duration with -d, not both", 2)
    times = {"-s": now.timestamp()}
    for flag in ("-s", "-e", "-d"):
        if (text := arguments.value(flag)) is None:
            continue
        try:
            if flag == "-d":
                times["-e"] = times["-s"] + parse_duration(text)
            elif flag == "-e" and not text.startswith("+"):
                times[flag] = maui.parse_time(text, datetime.fromtimestamp(times["-s"], now.tzinfo))
            else:
                times[flag] = maui.parse_time(text, now)
            if not all(0 < at < _LAST_TIME for at in times.values()):
                raise ValueError("that is too far from now")
        except ValueError as error:
            raise Failure(f"{flag} {text}: {error}", 2) from None
    return times["-s"], times.get("-e")


def _items(text: str) -> Iterator[str]:
    """Splits at the commas, and expands each range that a regular expression would misread."""
    for item in re.split(r",(?![0-9]*\}|[-0-9,]*\])", text):
        is_range = re.search(r"\[(?:[-0-9]*,[-0-9,]*|[0-9]+-[0-9]{2,}|[0-9]{2,}-[0-9]+)\]", item)
        yield from expand_nodes([item]) if is_range else [item]


def _pick(text: str, rows: list[NodeRow], taken: set[str], each: int) -> list[NodeRow]:
    if tasks := _TASKS.fullmatch(text):
        return _enough(int(tasks[1]), [row for row in rows if row.node.name not in taken], each)
    if text.upper() == "ALL" and rows:
        return rows
    found = []
    for item in _items(text):
        try:
            pattern = re.compile(item, re.IGNORECASE)
        except (re.error, OverflowError) as error:
            raise Failure(f"'{item}' is not a regular expression: {error}", 2) from None
        matches = [r for r in rows if any(map(pattern.fullmatch, (r.node.name, *r.node.aliases)))]
        if not matches:
            names = listed(row.node.name for row in rows)
            detail = f"'{item}' matches the whole name of none of these nodes: {names}"
            raise Refused(Code.UNKNOWN_NODE, detail)
        found += matches
    return found


def _enough(slots: int, rows: list[NodeRow], each: int) -> list[NodeRow]:
    """Chooses nodes for that many slots: idle before busy, and those with GPUs last."""
    serving = (row for row in rows if row.node.in_service and row.node.np >= each)
    chosen, total = [], 0
    for row in sorted(serving, key=lambda row: (row.node.gpus > 0, len(row.jobs))):
        chosen.append(row)
        if (total := total + (each or row.node.np)) >= slots:
            return chosen
    detail = f"only {total} of the {slots} slots are in service and unreserved at that time"
    raise Refused(Code.BAD_VALUE, detail)


COMMANDS = (
    Command(
        name="setres",
        summary="reserve nodes for some users, or for maintenance",
        operands="NODES...",
        description="""\
Sets nodes, or a part of each, aside for a time. Jobs that match any of -u, -g, -a and -q may run
there then; with none of those, nobody may. Other jobs start there only if they will end first. A
job that is already running is never stopped. `qsub -l advres=NAME` keeps a job inside a
reservation. For one that recurs every week, use qmgr's `create reservation`.

NODES is ALL, names or ranges such as node[01-16] parted by commas, a regular expression that
matches whole names, or TASKS==N for enough nodes to give N slots.
Lists are parted by colons or commas.

TIME is HH:MM[:SS], HH:MM_MO/DD[/YY], YYYY-MM-DDTHH:MM, or +DURATION from now. DURATION is
[[[DD:]HH:]MM:]SS. Only operators and managers may reserve.""",
        options=(
            Option("-n", "its name; one is made up otherwise", "NAME"),
            Option("-s", "when it starts; now otherwise", "TIME"),
            Option("-e", "when it ends; never otherwise", "TIME"),
            Option("-d", "how long it lasts", "DURATION"),
            Option("-u", "admit these users", "USERS"),
            Option("-g", "admit these groups", "GROUPS"),
            Option("-a", "admit these accounts", "ACCOUNTS"),
            Option("-q", "admit the jobs of these queues", "QUEUES"),
            Option("-f", "take only nodes with all of these properties", "PROPERTIES"),
            Option("--slots", "take this many slots of each node, and not the whole", "N"),
            Option("--gpus", "take this many GPUs of each node", "N"),
            Option("--mem", "take this much memory of each node", "SIZE"),
            Option(
                "-Q",
                "a reservation cannot admit a service level; use -a or -q",
                "QOS",
                refused=True,
            ),
        ),
        examples=(
            ("setres -n upgrade -s 08:00_03/14 -d 4:00:00 ALL", "empty the cluster for a morning"),
            ("setres -g students -s 14:00 -e 16:00 'c0[1-4]'", "keep four nodes for a class"),
        ),
        run=setres,
        section=8,
    ),
    Command(
        name="showres",
        summary="list reservations",
        operands="[NAME]...",
        description="""\
Lists the reservations, and whom each admits. Start and End count from now, and are those of the
next occurrence if it recurs. N/P is nodes and slots.
For the room that is kept for a waiting job, see showstart.""",
        options=(Option("-n", "also list the nodes of each"),),
        examples=(("showres -n upgrade", "see which nodes the upgrade takes, and when"),),
        run=showres,
    ),
    Command(
        name="releaseres",
        summary="end reservations",
        operands="NAME...",
        description="Removes reservations, begun or not. Jobs that run in them go on.",
        options=(),
        examples=(("releaseres upgrade", "open the nodes again once the work is done"),),
        run=releaseres,
        section=8,
    ),
)
