"""The chores that take nodes offline, put them back online, and delete them.

The node's note says which playbook took it out. So the mark changes with the state, in one commit,
and an operator who writes a note of their own has taken the node over.
"""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from torsion.admin.chores.kinds import ChoreResult, Dismiss, GiveBack, NodeInfo, TakeOut
from torsion.admin.server_queries import all_nodes
from torsion.commands.framework.session import Session
from torsion.model.cluster.node import Node
from torsion.model.errors import Code, Failure, Refused, listed
from torsion.model.job.ids import JobRef
from torsion.model.text import one_line
from torsion.protocol.client.replies import Done, NodeRow
from torsion.protocol.client.requests import (
    Assignment,
    Configure,
    DeleteJob,
    QmgrCommand,
    QmgrObject,
    RerunJob,
)
from torsion.protocol.client.tokens import RevokeTokens, TokenList

_MARKED = re.compile(r"(?:(?P<before>.*) \| )?[^|]*\[playbook (?P<by>\w+)\]")
_POLL_SECONDS = 0.5


def look(session: Session) -> ChoreResult:
    rows = all_nodes(session)
    busy = _busy(rows.values())
    return ChoreResult(
        nodes={name: _node_info(row, busy.get(name, [])) for name, row in rows.items()},
        working=[name for name, row in rows.items() if not (row.node.down or row.node.fault)],
        free=[name for name, row in rows.items() if "free" in row.states],
    )


def _node_info(row: NodeRow, jobs: list[str]) -> NodeInfo:
    node = row.node
    return NodeInfo(
        list(row.states),
        node.note,
        node.np,
        node.gpus,
        list(node.properties),
        list(node.aliases),
        jobs,
    )


def take_out(session: Session, chore: TakeOut) -> ChoreResult:
    rows = _rows(session, chore.nodes)
    ours = [row.node.name for row in rows if not row.node.offline or _marker(row.node)]
    if chore.only_ours:
        chore = replace(chore, nodes=tuple(ours))
        rows = _rows(session, ours)
    _refuse_if_busy(chore, rows)
    taken = [row.node for row in rows if not row.node.offline]
    note = f"{one_line(chore.reason).replace('|', '/')} [playbook {chore.by}]".strip()
    result = ChoreResult(changes=[f"{node.name} takes no more jobs" for node in taken], ours=ours)
    if not chore.dry_run:
        notes = {node.name: " | ".join(filter(None, (node.note, note))) for node in taken}
        _change_offline(session, "+=", notes)
        rows = _rows(session, chore.nodes)
        try:
            _refuse_if_busy(chore, rows)  # one may have started meanwhile
        except Failure:
            _change_offline(session, "-=", {node.name: node.note for node in taken})
            raise
    if chore.evict:
        result.changes += _evict(session, rows, chore)
    deadline = time.monotonic() + (0 if chore.dry_run else chore.wait)
    while _busy(rows) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        rows = _rows(session, chore.nodes)
    result.busy = _busy(rows)
    return result


def give_back(session: Session, chore: GiveBack) -> ChoreResult:
    result, notes = ChoreResult(), {}
    for node in (row.node for row in _rows(session, chore.nodes) if row.node.offline):
        marked = _MARKED.fullmatch(node.note)
        if marked and marked["by"] in chore.by:
            notes[node.name] = marked["before"] or ""
            result.changes.append(f"{node.name} takes jobs again")
        else:
            why = f" ({node.note})" if node.note else ""
            advice = f"to return it: pbsnodes -c -N '' {node.name}"
            result.notes.append(f"{node.name} stays offline{why}; {advice}")
    if not chore.dry_run:
        _change_offline(session, "-=", notes)
    return result


def dismiss(session: Session, chore: Dismiss) -> ChoreResult:
    order = TakeOut(chore.hosts, "remove_node", "leaving the cluster", dry_run=chore.dry_run)
    result = take_out(session, order)
    idle = [row.node.name for row in _rows(session, chore.hosts)]
    idle = [name for name in idle if name not in result.busy]
    result.changes += [f"node {name}: deleted" for name in idle]
    if not chore.dry_run:
        for host in chore.hosts:
            if host not in result.busy:
                session.ask(RevokeTokens(host=host), TokenList)
        if idle:
            session.ask(Configure((QmgrCommand("delete", QmgrObject.NODE, tuple(idle)),)), Done)
    return result


def _rows(session: Session, names: Iterable[str]) -> list[NodeRow]:
    """A host that the server does not know as a node has no jobs, and takes none."""
    rows = all_nodes(session)
    return [rows[name] for name in names if name in rows]


def _marker(node: Node) -> str:
    marked = _MARKED.fullmatch(node.note)
    return marked["by"] if marked else ""


def _busy(rows: Iterable[NodeRow]) -> dict[str, list[str]]:
    busy = {}
    for row in rows:
        jobs = list(dict.fromkeys(job.job_id for job in row.jobs))
        if row.node.unknown_slots:
            jobs.append("a job from before the restore")
        if jobs:
            busy[row.node.name] = jobs
    return busy


def _refuse_if_busy(chore: TakeOut, rows: Sequence[NodeRow]) -> None:
    busy = _busy(row for row in rows if not (chore.unless_down and row.node.down))
    if busy and chore.if_busy:
        where = listed(f"{name} ({listed(jobs, 3)})" for name, jobs in busy.items())
        raise Failure(f"jobs are running on {where}; {chore.if_busy}")


def _change_offline(session: Session, operator: str, notes: dict[str, str]) -> None:
    state = Assignment("state", operator, "offline")
    directives = tuple(
        QmgrCommand(
            "set", QmgrObject.NODE, (name,), (state, Assignment("note", note and "=", note))
        )
        for name, note in notes.items()
    )
    if directives:
        session.ask(Configure(directives), Done)


def _evict(session: Session, rows: Sequence[NodeRow], chore: TakeOut) -> list[str]:
    silent = {job.job_id for row in rows if row.node.down for job in row.jobs}
    changes, why = [], f" ({one_line(chore.reason)})" if chore.reason else ""
    cause = f"the playbook {chore.by} emptied its node{why}"
    for job_id in dict.fromkeys(job.job_id for row in rows for job in row.jobs):
        job, at_once = JobRef.parse(job_id), job_id in silent
        if chore.dry_run:
            changes.append(f"job {job_id} is requeued, or deleted if it may not run twice")
            continue
        try:
            session.ask(RerunJob(job, force=at_once, message=cause), Done)
            changes.append(f"job {job_id} is requeued")
        except Refused as refusal:
            if refusal.code is Code.NOT_RERUNNABLE:
                with suppress(Refused):  # it has ended
                    session.ask(DeleteJob(job, purge=at_once, message=cause), Done)
                    changes.append(f"job {job_id} is deleted, since it may not run twice")
    return changes
