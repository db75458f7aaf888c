"""momctl: asks a node's pbs_mom about its health and its jobs."""

import os
import sys
from contextlib import suppress

import msgspec

from torsion.commands.framework.call import Call, ServerRefused
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.torque.node import own_mom
from torsion.formats.node_ranges import expand_nodes
from torsion.formats.slurm.ids import split_list
from torsion.model.cluster.hostnames import short_name
from torsion.model.errors import Code, Failure, Refused, listed
from torsion.model.text import one_line
from torsion.model.units import parse_count
from torsion.protocol.client.node_queries import MOM_SOCKET, Diagnose, Diagnosis
from torsion.protocol.client.replies import NodePage
from torsion.protocol.client.requests import AskNode, ListNodes

_LARGEST_HOST_FILE = 1 << 20


async def _hosts(call: Call, arguments: Arguments) -> list[str]:
    words = arguments.values("-h")
    for path in arguments.values("-f"):
        try:
            data = await call.read_file(path, _LARGEST_HOST_FILE)
        except OSError as error:
            raise Failure(f"cannot read {path}: {error.strerror}") from None
        lines = data.decode("utf-8-sig", errors="replace").splitlines()
        words += [line.partition("#")[0] for line in lines]
    if "-h" in arguments or "-f" in arguments:
        if hosts := expand_nodes(split_list(" ".join(words))):
            return list(dict.fromkeys(hosts))
        raise Failure("the list of hosts is empty")
    if _is_own_mom(call, call.host):
        return [call.host]
    with suppress(ServerRefused):
        if (await call.ask(ListNodes((call.host,)), NodePage)).rows:
            return [call.host]
    hosts, cursor = [], 0
    while True:
        page = await call.ask(ListNodes(cursor=cursor), NodePage)
        hosts += [row.node.name for row in page.rows]
        if page.cursor is None:
            return hosts
        cursor = page.cursor


def _is_own_mom(call: Call, host: str) -> bool:
    """Root asks this host's pbs_mom directly, which needs neither a role nor the server."""
    own = call.host.lower()
    here = host.lower() in (own, short_name(own), "localhost")
    return call.caller.uid == 0 and here and os.path.exists(f"{call.home}/{MOM_SOCKET}")


async def _ask_own_mom(call: Call, question: Diagnose) -> Diagnosis:
    argv = [sys.executable, "-I", "-m", own_mom.__name__, f"{call.home}/{MOM_SOCKET}"]
    status, output = await call.run(argv, msgspec.msgpack.encode(question))
    if status or not output:
        cause = output.decode(errors="replace") or "it gave no answer"
        advice = "see `systemctl status pbs_mom`"
        raise Failure(f"cannot connect to MOM on node '{call.host}' ({cause}); {advice}")
    return msgspec.msgpack.decode(output, type=Diagnosis)


async def _diagnosis(call: Call, host: str, question: Diagnose) -> Diagnosis:
    if _is_own_mom(call, host):
        return await _ask_own_mom(call, question)
    return await call.ask(AskNode(host, question), Diagnosis)


async def _query(call: Call, host: str, names: list[str]) -> list[str]:
    if _is_own_mom(call, host):
        status = (await _ask_own_mom(call, Diagnose())).status
    else:
        status = (await call.ask(ListNodes((host,)), NodePage)).rows[0].status
    if unknown := [name for name in names if name not in status]:
        raise Refused(Code.UNKNOWN_RESOURCE, f"it reports {listed(status, 20)}, not {unknown[0]}")
    return [f"{host:>12}: {name:>12} = '{name}={status[name]}'" for name in names]


async def _lines_for(call: Call, host: str, arguments: Arguments, level: int) -> list[str]:
    lines = await _query(call, host, arguments.values("-q")) if "-q" in arguments else []
    if "-d" in arguments or "-C" in arguments:
        answer = await _diagnosis(call, host, Diagnose(level, "-C" in arguments))
        if "-C" in arguments:
            lines.append(f"mom {host} successfully cycled")
        if "-d" in arguments:
            lines += ["", *answer.lines, "", "diagnostics complete", ""]
    return lines


async def momctl(call: Call, arguments: Arguments) -> int:
    levels = [*filter(None, arguments.values("-d")), *arguments.operands]
    if len(levels) > ("-d" in arguments):
        raise UsageError(f"unexpected '{levels[-1]}'; give one level, and name nodes with -h")
    if not any(flag in arguments for flag in ("-d", "-q", "-C")):
        raise UsageError("give -d, -q or -C, as in momctl -d 1 -h node1")
    try:
        level = parse_count("".join(levels) or "0")
    except ValueError as error:
        raise UsageError(f"illegal -d value '{levels[0]}': {error}") from None
    status = 0
    for host in await _hosts(call, arguments):
        try:
            lines = await _lines_for(call, host, arguments, level)
        except Refused as refusal:
            await call.err(one_line(f"momctl: {host}: {refusal}") + "\n")
            status = status or refusal.code.exit_status
        else:
            await call.out("".join(f"{one_line(line)}\n" for line in lines))
    return status


COMMANDS = (
    Command(
        name="momctl",
        summary="ask nodes about their health and jobs",
        operands="[LEVEL]",
        description="""\
Asks the pbs_mom of the named nodes. With none named it asks this host's, or every node's if this
host is not a node. -d and -C take an operator. Root on a node may always ask that node, also while
the server is away.""",
        options=(
            Option("-C", "read the configuration and run every health check now"),
            Option(
                "-c", "use qdel, or qdel -p; a node drops stale jobs by itself", "JOB", (), True
            ),
            Option(
                "-d",
                "show health, containment and jobs; with a LEVEL, as in -d3, settings too",
                joins_number=True,
            ),
            Option("-f", "the nodes that this file lists", "FILE"),
            Option("-h", "these nodes, such as node[01-16]", "NODE,..."),
            Option("-q", "show one figure that the node reports, such as loadave", "NAME"),
            Option("-r", "pbs_mom reads its configuration again by itself", "FILE", (), True),
            Option("-s", "use systemctl stop pbs_mom; its jobs go on", refused=True),
        ),
        examples=(
            ("momctl -d 1 -h node3", "See why a node is out, and how it contains jobs."),
            ("momctl -C -h node3", "Have a repaired node check itself at once."),
        ),
        run=momctl,
        section=8,
    ),
)
