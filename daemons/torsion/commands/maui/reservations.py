"""Maui's commands for reservations: setres, showres and releaseres."""

import re
from datetime import datetime

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.torque.cluster.paging import node_pages, stream
from torsion.commands.torque.cluster.server_info import describe
from torsion.formats import maui
from torsion.model.cluster.reservation import Reservation
from torsion.model.errors import Code, Failure, Refused, listed
from torsion.model.text import one_line
from torsion.model.units import parse_duration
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
    overlapping = [
        each
        for each in server.reservations
        if each.start < (end or _LAST_TIME) and (each.end or _LAST_TIME) > start
    ]
    taken = {node for each in overlapping for node in each.nodes}
    chosen = {row.node.name: row for text in arguments.operands for row in _pick(text, rows, taken)}
    admitted = (_names(arguments, flag) for flag in ("-u", "-g", "-a", "-q"))
    wanted = Reservation(arguments.value("-n") or "", tuple(chosen), start, end, *admitted)
    name = (await call.ask(Reserve(wanted), Done)).lines[0]
    slots = sum(row.node.np for row in chosen.values())
    size = f"{len(chosen)} node{'s' * (len(chosen) > 1)} ({slots} task{'s' * (slots > 1)})"
    await call.out(f"reservation created\n\nreservation '{name}' created on {size}\n")
    await stream(call, (f"{node}:{row.node.np}\n" for node, row in chosen.items()))
    if shared := [each.name for each in overlapping if chosen.keys() & each.nodes]:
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


def _pick(text: str, rows: list[NodeRow], taken: set[str]) -> list[NodeRow]:
    if tasks := _TASKS.fullmatch(text):
        return _enough(int(tasks[1]), [row for row in rows if row.node.name not in taken])
    if text.upper() == "ALL" and rows:
        return rows
    found = []
    for item in re.split(r",(?![0-9]*\})", text):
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


def _enough(slots: int, rows: list[NodeRow]) -> list[NodeRow]:
    """Chooses whole nodes for that many slots: idle before busy, and those with GPUs last."""
    serving = (row for row in rows if row.node.in_service)
    chosen, total = [], 0
    for row in sorted(serving, key=lambda row: (row.node.gpus > 0, len(row.jobs))):
        chosen.append(row)
        if (total := total + row.node.np) >= slots:
            return chosen
    detail = f"only {total} of the {slots} slots are in service and unreserved at that time"
    raise Refused(Code.BAD_VALUE, detail)


COMMANDS = (
    Command(
        name="setres",
        summary="reserve nodes for some users, or for maintenance",
        operands="NODES...",
        description="""\
Sets whole nodes aside for a time. Jobs that match any of -u, -g, -a and -q may run on them then;
with none of those, nobody may. Other jobs start on them only if they will end first. A job that is
already running is never stopped. `qsub -l advres=NAME` keeps a job inside a reservation.

NODES is ALL, names parted by commas, a regular expression that matches whole names, or TASKS==N
for enough nodes to give N slots. Lists are parted by colons or commas.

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
            Option("-Q", "there are no QOS levels; admit a queue with -q", "QOS", refused=True),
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
Lists the reservations made with setres, and whom each admits. Start and End count from now, and
N/P is nodes and slots. For the room that is kept for a waiting job, see showstart.""",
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
