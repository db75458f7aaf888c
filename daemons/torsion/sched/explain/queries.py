"""Answers to the questions of `torsion why`, `qstat -T` and Maui's commands."""

from bisect import bisect_left
from functools import partial

from torsion.model.errors import Code
from torsion.model.job.job import Job
from torsion.protocol.client.replies import Refusal
from torsion.protocol.client.sched_queries import (
    MAX_RANKED_JOBS,
    Explain,
    Explanation,
    QueuePosition,
    Rank,
    Ranking,
    SchedulerAnswer,
    ShareOfUse,
)
from torsion.protocol.scheduler import SchedulerQuery
from torsion.sched.explain.node_reasons import verdicts
from torsion.sched.explain.pending_reasons import PendingExplainer
from torsion.sched.explain.start_estimates import StartEstimator
from torsion.sched.policy.cycle import Cycle
from torsion.sched.state.job_queue import ShapeGroup, Ticket, ticket_of


def answer(plan: Cycle, inquiry: SchedulerQuery) -> SchedulerAnswer | Refusal:
    question, jobs = inquiry.question, plan.view.cluster.jobs

    def may_see(job: Job) -> bool:
        return inquiry.sees_all or job.owner.user == inquiry.user

    if isinstance(question, Explain):
        job = jobs.get(question.job)
        if job and not may_see(job):
            return Refusal(Code.UNAUTHORIZED, f"job {question.job} is someone else's")
        return explain(plan, job) if job else Explanation(question.job)
    if len(question.jobs) > MAX_RANKED_JOBS:
        return Refusal(Code.INVALID_REQUEST, f"ask about at most {MAX_RANKED_JOBS} jobs at once")
    asked = (jobs[number] for number in question.jobs if number in jobs)
    return _rank(plan, question, list(filter(may_see, asked)))


def explain(plan: Cycle, job: Job) -> Explanation:
    view, found = plan.view, _in_line(plan, job)
    if not found:
        return Explanation(job.number)
    group, ticket = found
    waits, forecast = PendingExplainer(plan), StartEstimator(plan)
    booking = next((each for each in waits.bookings if each.turn.job == job.number), None)
    order = partial(_order, now=plan.now)
    line = [each for each in view.backlog.groups.values() if each.active]
    ahead = sum(bisect_left(g.tickets, order(group, ticket), key=partial(order, g)) for g in line)
    return Explanation(
        job=job.number,
        place=ahead + 1,
        line=sum(len(each.tickets) for each in line),
        reason=waits.booked_reason(booking, group) if booking else waits.reason(group),
        points=view.backlog.points(group, plan.now - ticket[0]),
        shares=tuple(
            ShareOfUse(tab.finished.kind, tab.finished.name, tab.share, tab.target, tab.points)
            for tab in group.tabs
            if view.fair_share.counts(tab)
        ),
        estimate=forecast.of(job.number) or forecast.at_least(group),
        verdicts=verdicts(plan, waits, job, view.demand(group)),
    )


def _rank(plan: Cycle, question: Rank, jobs: list[Job]) -> Ranking:
    forecast = StartEstimator(plan) if question.estimates else None
    standings = {}
    for job in jobs:
        if found := _in_line(plan, job):
            group, ticket = found
            estimate = forecast and forecast.of(job.number)
            standings[job.number] = QueuePosition(
                group.priority(ticket[0], question.at or plan.now),
                plan.view.demand(group).over_a_limit(),
                estimate.start_at if estimate else 0.0,
            )
    return Ranking(standings)


def _in_line(plan: Cycle, job: Job) -> tuple[ShapeGroup, Ticket] | None:
    ticket = ticket_of(job)
    if ticket is None:
        return None
    group = plan.view.backlog.group_of(job, next(task for task in job.tasks if task.startable))
    return (group, ticket) if group.active else None


def _order(group: ShapeGroup, ticket: Ticket, now: float) -> tuple[float, Ticket]:
    return -group.priority(ticket[0], now), ticket
