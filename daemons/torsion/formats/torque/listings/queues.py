"""Queues and the server, as `qstat -q`, `-Q` and `-B` and qmgr's `list` show them."""

from collections.abc import Iterable

from torsion.formats.torque.listings.documents import Attributes
from torsion.formats.torque.listings.job_tables import in_unit
from torsion.model.cluster.settings import AttributeValues, Queue
from torsion.model.job.job import JobState
from torsion.protocol.client.replies import ClusterCounts, Description

_COUNTS_ROW = "{:<16} {:>5} {:>6}" + " {:>5}" * 8 + " {:<1} {:>5}\n"
_SERVER_ROW = "{:<16}" + " {:>5}" * 9 + " {:<10}\n"
# Where each column ends. A long value, such as 168:00:00, takes blanks from its neighbours.
_LIMITS_ENDS = (23, 32, 41, 47, 51, 55, 58, 64)
_COLUMNS = ("Queued", "Running", "Held", "Waiting", "Transit", "Exiting")


def limits_table(server: Description, queues: Iterable[Queue], unit: str = "") -> str:
    lines = [
        f"\nserver: {server.server}\n",
        "Queue            Memory CPU Time Walltime Node  Run Que Lm  State",
        "---------------- ------ -------- -------- ----  --- --- --  -----",
    ]
    all_running = all_waiting = 0
    for queue in queues:
        most, counts = queue.each("resources_max"), _counts(server, queue.name)
        running, waiting = counts["Running"], counts["Queued"] + counts["Held"] + counts["Waiting"]
        all_running, all_waiting = all_running + running, all_waiting + waiting
        cells = (
            in_unit(most.get("mem", ""), unit) or "--  ",
            most.get("cput", "--   "),
            most.get("walltime", "--   "),
            most.get("nodect", "-- "),
            str(running),
            str(waiting),
            queue.text("max_running") or "--",
            f"{'E' if queue.flag('enabled') else 'D'} {'R' if queue.flag('started') else 'S'}",
        )
        line = queue.name
        for cell, end in zip(cells, _LIMITS_ENDS, strict=True):
            line = f"{line.rstrip()} "
            line += cell.rjust(end - len(line))
        lines.append(line)
    lines += [f"{'':47}----- -----", f"{'':47}{all_running:>5} {all_waiting:>5}"]
    return "\n".join(lines) + "\n"


def counts_table(server: Description, queues: Iterable[Queue]) -> str:
    titles = ("Queue", "Max", "Tot", "Ena", "Str", "Que", "Run", "Hld", "Wat", "Trn", "Ext")
    rules = ("-" * width for width in (16, 3, 4, 2, 2, 3, 3, 3, 3, 3, 3, 1, 3))
    rows = [_COUNTS_ROW.format(*titles, "T", "Cpt"), _COUNTS_ROW.format(*rules)]
    for queue in queues:
        counts = _counts(server, queue.name)
        rows.append(
            _COUNTS_ROW.format(
                queue.name,
                queue.number("max_running") or 0,
                sum(counts.values()),
                *("yes" if queue.flag(name) else "no" for name in ("enabled", "started")),
                *(counts[name] for name in _COLUMNS),
                "R" if queue.routes else "E",
                counts["Complete"],
            )
        )
    return "".join(rows)


def server_table(server: Description) -> str:
    titles = ("Server", "Max", "Tot", "Que", "Run", "Hld", "Wat", "Trn", "Ext", "Com", "Status")
    counts = _counts(server, "")
    return (
        _SERVER_ROW.format(*titles)
        + _SERVER_ROW.format("-" * 16, *["---"] * 9, "-" * 10)
        + _SERVER_ROW.format(
            server.server,
            server.settings.number("max_running") or 0,
            sum(counts.values()),
            *(counts[name] for name in (*_COLUMNS, "Complete")),
            _server_state(server),
        )
    )


def queue_attributes(server: Description, queue: Queue) -> Attributes:
    reported = {
        "max_queuable": _totals(server, queue.name),
        "max_group_run": [("mtime", int(queue.modified_at)), *_assigned(server, queue.name)],
    }
    return _interleaved(queue, reported)


def server_attributes(server: Description) -> Attributes:
    reported: dict[str, Attributes] = {
        "scheduling": [("server_state", _server_state(server))],
        "acl_host_enable": _totals(server, ""),
        "resources_cost": _assigned(server, ""),
        "kill_delay": [("pbs_version", server.version)],
    }
    return _interleaved(server.settings, reported)


def _interleaved(configured: AttributeValues, reported: dict[str, Attributes]) -> Attributes:
    """Merges the settings with the reported attributes. A group goes before the setting that is its
    key.
    """
    position = {name: index for index, name in enumerate(configured.ATTRIBUTES)}
    placed = [(position[name], pair) for name, group in reported.items() for pair in group]
    for name, value in configured.in_print_order():
        placed.append((position.get(name.partition(".")[0], len(position)), (name, value)))
    return [pair for _, pair in sorted(placed, key=lambda each: each[0])]


def _server_state(server: Description) -> str:
    return "Active" if server.settings.flag("scheduling") else "Idle"


def _counts(server: Description, queue: str) -> dict[str, int]:
    states = server.counts_by_queue.get(queue, ClusterCounts()).states
    return {
        "Transit": 0,
        "Queued": states.get(JobState.QUEUED, 0),
        "Held": states.get(JobState.HELD, 0),
        "Waiting": states.get(JobState.WAITING, 0),
        "Running": states.get(JobState.RUNNING, 0) + states.get(JobState.SUSPENDED, 0),
        "Exiting": states.get(JobState.EXITING, 0),
        "Complete": states.get(JobState.COMPLETE, 0),
    }


def _totals(server: Description, queue: str) -> Attributes:
    counts = _counts(server, queue)
    by_state = "".join(f"{name}:{count} " for name, count in counts.items())
    return [("total_jobs", sum(counts.values())), ("state_count", by_state)]


def _assigned(server: Description, queue: str) -> Attributes:
    return [
        (f"resources_assigned.{name}", f"{amount}b" if name == "mem" else amount)
        for name, amount in server.counts_by_queue.get(queue, ClusterCounts()).assigned.items()
        if amount
    ]
