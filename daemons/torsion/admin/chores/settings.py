"""The chores that apply the inventory's nodes, queues and users to the server."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from torsion.admin.chores.kinds import Admit, Apply, ChoreResult, GiveBack, Settle
from torsion.admin.chores.nodes import give_back
from torsion.admin.server_queries import all_nodes
from torsion.commands.framework.session import Session
from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.formats.torque.qmgr_language import parse_declaration
from torsion.model.errors import Refused
from torsion.model.job.ids import JobRef
from torsion.protocol.client.replies import Description, Done, JobListing
from torsion.protocol.client.requests import (
    Assignment,
    Configure,
    Declare,
    Describe,
    HoldJob,
    JobFilter,
    ListJobs,
    QmgrCommand,
    QmgrObject,
)
from torsion.protocol.client.tokens import RevokeTokens, TokenList

_AWAITING_AN_INSTALL = ("rotate_secrets", "uninstall")


def apply(session: Session, chore: Apply) -> ChoreResult:
    done = session.ask(Declare(tuple(_directives(chore)), dry_run=chore.dry_run), Done)
    return ChoreResult(list(done.lines), list(done.warnings))


def admit(session: Session, chore: Admit) -> ChoreResult:
    new = set(chore.nodes) - set(all_nodes(session))
    defined = session.ask(Describe(), Description).settings.named(QmgrObject.RESOURCE)
    directives = [
        replace(each, source="")
        for each in _directives(chore)
        if (each.target is QmgrObject.NODE and new.issuperset(each.names))
        # A new node may have a resource that no other has had.
        or (each.target is QmgrObject.RESOURCE and new and each.names[0] not in defined)
        or any(assignment.attribute == "host_aliases" for assignment in each.assignments)
    ]
    if chore.dry_run or not directives:
        return ChoreResult([f"node {name}: created" for name in chore.nodes if name in new])
    done = session.ask(Configure(tuple(directives)), Done)
    return ChoreResult(list(done.lines), list(done.warnings))


def settle(session: Session, chore: Settle) -> ChoreResult:
    order = GiveBack(chore.installed, _AWAITING_AN_INSTALL, dry_run=chore.dry_run)
    result = ChoreResult(give_back(session, order).changes)
    settings = session.ask(Describe(), Description).settings
    before = settings.items("barred_users")
    barred = [user for user in chore.barred_users if user not in before]
    result.changes += [
        f"{user} may submit again" for user in before if user not in chore.barred_users
    ]
    result.changes += [f"{user} may not submit, and has no tokens" for user in barred]
    for name, wanted in ("barred_users", chore.barred_users), ("barred_hosts", chore.barred_hosts):
        if not chore.dry_run and set(settings.items(name)) != set(wanted):
            assignment = Assignment(name, "=" if wanted else "", ",".join(wanted))
            session.ask(
                Configure((QmgrCommand("set", QmgrObject.SERVER, (), (assignment,)),)), Done
            )
    for user in barred:
        waiting = list(_waiting_jobs(session, user))
        if waiting:
            result.changes.append(f"{user}'s waiting jobs are held: {len(waiting)}")
        if not chore.dry_run:
            session.ask(RevokeTokens(user=user), TokenList)
            for number in waiting:
                with suppress(Refused):  # it has ended
                    session.ask(HoldJob(JobRef(number), kinds="o"), Done)
    return result


def _directives(chore: Apply | Admit) -> list[QmgrCommand]:
    nodes = parse_nodes_file(chore.nodes_file.encode(), "nodes")
    return [*nodes, *parse_declaration(chore.commands.encode(), "server.qmgr")]


def _waiting_jobs(session: Session, user: str) -> Iterator[int]:
    query: ListJobs | None = ListJobs(where=JobFilter(users=(user,)))
    while query:
        page = session.ask(query, JobListing)
        for job in (row.job for row in page.rows if not row.job.ended):
            if any(task.waiting or task.held for task in job.tasks):
                yield job.number
        query = replace(query, cursor=page.cursor) if page.cursor else None
