"""Bringing the inventory's nodes, queues and users to the server."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from torsion.admin.asking import all_nodes
from torsion.admin.chores.kinds import Admit, Apply, GiveBack, Outcome, Settle
from torsion.admin.chores.nodes import give_back
from torsion.commands.client import Session
from torsion.formats.nodes_file import parse_nodes_file
from torsion.formats.qmgr_language import parse_declaration
from torsion.model.errors import Refused
from torsion.model.ids import JobRef
from torsion.model.replies import Description, Done, JobPage
from torsion.model.requests import (
    Assignment,
    Configure,
    Declare,
    Describe,
    Directive,
    Hold,
    JobFilter,
    ListJobs,
    Target,
)
from torsion.model.tokens import RevokeTokens, TokenList

_AWAITING_AN_INSTALL = ("rotate_secrets", "uninstall")


def apply(session: Session, chore: Apply) -> Outcome:
    done = session.ask(Declare(tuple(_directives(chore)), dry_run=chore.dry_run), Done)
    return Outcome(list(done.lines), list(done.warnings))


def admit(session: Session, chore: Admit) -> Outcome:
    new = set(chore.nodes) - set(all_nodes(session))
    directives = [
        replace(each, source="")
        for each in _directives(chore)
        if (each.target is Target.NODE and new.issuperset(each.names))
        or any(assignment.attribute == "host_aliases" for assignment in each.assignments)
    ]
    if chore.dry_run or not directives:
        return Outcome([f"node {name}: created" for name in chore.nodes if name in new])
    done = session.ask(Configure(tuple(directives)), Done)
    return Outcome(list(done.lines), list(done.warnings))


def settle(session: Session, chore: Settle) -> Outcome:
    order = GiveBack(chore.installed, _AWAITING_AN_INSTALL, dry_run=chore.dry_run)
    outcome = Outcome(give_back(session, order).changes)
    settings = session.ask(Describe(), Description).settings
    before = settings.items("barred_users")
    barred = [user for user in chore.barred_users if user not in before]
    outcome.changes += [
        f"{user} may submit again" for user in before if user not in chore.barred_users
    ]
    outcome.changes += [f"{user} may not submit, and has no tokens" for user in barred]
    for name, wanted in ("barred_users", chore.barred_users), ("barred_hosts", chore.barred_hosts):
        if not chore.dry_run and set(settings.items(name)) != set(wanted):
            assignment = Assignment(name, "=" if wanted else "", ",".join(wanted))
            session.ask(Configure((Directive("set", Target.SERVER, (), (assignment,)),)), Done)
    for user in barred:
        waiting = list(_waiting_jobs(session, user))
        if waiting:
            outcome.changes.append(f"{user}'s waiting jobs are held: {len(waiting)}")
        if not chore.dry_run:
            session.ask(RevokeTokens(user=user), TokenList)
            for number in waiting:
                with suppress(Refused):  # it has ended
                    session.ask(Hold(JobRef(number), kinds="o"), Done)
    return outcome


def _directives(chore: Apply | Admit) -> list[Directive]:
    nodes = parse_nodes_file(chore.nodes_file.encode(), "nodes")
    return [*nodes, *parse_declaration(chore.commands.encode(), "server.qmgr")]


def _waiting_jobs(session: Session, user: str) -> Iterator[int]:
    query: ListJobs | None = ListJobs(where=JobFilter(users=(user,)))
    while query:
        page = session.ask(query, JobPage)
        for job in (row.job for row in page.rows if not row.job.ended):
            if any(task.waiting or task.held for task in job.tasks):
                yield job.number
        query = replace(query, cursor=page.cursor) if page.cursor else None
