"""Builds the output of `momctl -d`, and serves it to root on a socket on the node."""

import asyncio
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

import msgspec

from torsion import __version__
from torsion.formats.reasons import sentence
from torsion.model.cluster.node import Hardware
from torsion.model.units import format_size
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.state_machine import MomState
from torsion.mom.tracked_part import PartPhase, TrackedPart
from torsion.protocol.client.node_queries import MOM_SOCKET, Diagnose, Diagnosis
from torsion.protocol.mom import HEARTBEAT_SECONDS
from torsion.runtime.logs import Log
from torsion.runtime.sockets import short_address


async def answer_on_node(home: str, log: Log, answer: Callable[[Diagnose], Diagnosis]) -> None:
    """Serves until it is cancelled. Only pbs_mom's own user, which is root, can connect."""

    async def serve_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, msgspec.DecodeError):
            question = msgspec.msgpack.decode(await reader.read(), type=Diagnose)
            writer.write(msgspec.msgpack.encode(answer(question)))
            await writer.drain()

    path = f"{home}/{MOM_SOCKET}"
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            with suppress(FileNotFoundError):
                os.unlink(path)
            with short_address(path) as address:
                listener.bind(address)
            os.chmod(path, 0o600)  # Nobody can connect before this, since it is not yet listening.
        except OSError as error:  # On a full disk, pbs_mom must still run and report the fault.
            log.error(f"cannot make {path} ({error.strerror}), so momctl needs the server")
            return
        async with await asyncio.start_unix_server(serve_connection, sock=listener) as server:
            await server.serve_forever()


def diagnose(
    node: NodeConfig, state: MomState, hardware: Hardware, facts: dict[str, str], level: int
) -> Iterator[str]:
    """Yields the lines of the report. `facts` are the rows that only `Mom` can supply."""
    config, private = node.config, f"{node.home}/mom_priv"
    rows = {
        "HomeDirectory": private,
        **facts,
        "Health": sentence(state.fault) if state.fault else "all checks pass",
        "Hardware": f"{hardware.cores} cores, {format_size(hardware.memory)}, {hardware.gpus} GPUs",
    }
    if level >= 1:
        rows["Server Update Interval"] = f"{HEARTBEAT_SECONDS:g} seconds"
        rows["Spool Id"] = state.spool or "none"
        for label, name in (("Prolog", "prologue"), ("Epilog", "epilogue")):
            enabled = "enabled" if os.path.exists(f"{private}/{name}") else "disabled"
            rows[label] = f"{private}/{name} ({enabled})"
        rows["Health Script"] = config.node_check_script or "none"
        rows["Shared Directories"] = " ".join(config.shared_dir) or "none"
        rows["Copy Command"] = " ".join(config.rcpcmd)
    yield f"Host: {node.host}/{node.host}   Version: {__version__}   PID: {os.getpid()}"
    yield from (f"{label + ':':<23} {value}" for label, value in rows.items())
    yield from (f"WARNING:  {warning}" for warning in config.warnings)
    yield from map(_job_line, state.parts.values())
    if not state.parts:
        yield "NOTE:  no local jobs detected"


def _job_line(part: TrackedPart) -> str:
    report = part.report
    if part.phase is PartPhase.ENDED:
        state = "EXITED"
    elif part.phase is PartPhase.RECOVERING or part.wants_to_deliver:
        state = "EXITING"
    elif report.up:
        state = "SUSPEND" if report.suspended else "RUNNING"
    else:
        state = "PRERUN"
    used = (
        f"cput={int(report.usage.cput)} vmem={report.usage.vmem >> 10} mem={report.usage.mem >> 10}"
    )
    return f"job[{part.job_id}]  state={state} {used} sidlist={report.session or ''}"
