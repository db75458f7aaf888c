"""Answers the queries of `torsion why`, `qstat -T` and Maui's commands."""

from bisect import bisect_left
from functools import partial

from torsion.model.errors import Code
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
from torsion.sched.explain.node_reasons import node_verdicts
from torsion.sched.explain.pending_reasons import PendingExplainer
from torsion.sched.explain.preemption_reasons import claim_reasons
from torsion.sched.explain.start_estimates import StartEstimator
from torsion.sched.policy.cycle import Cycle
from torsion.sched.state.job_queue import ShapeGroup
from torsion.sched.state.sched_job import OrderKey, SchedJob


def answer(cycle: Cycle, query: SchedulerQuery) -> SchedulerAnswer | Refusal:
    question, jobs = query.question, cycle.view.jobs

    def may_see(job: SchedJob) -> bool:
        return query.sees_all or job.user == query.user

    if isinstance(question, Explain):
        job = jobs.get(question.job)
        if job and not may_see(job):
            return Refusal(Code.UNAUTHORIZED, f"job {question.job} is someone else's")
        return explain(cycle, job) if job else Explanation(question.job)
    if len(question.jobs) > MAX_RANKED_JOBS:
        return Refusal(Code.INVALID_REQUEST, f"ask about at most {MAX_RANKED_JOBS} jobs at once")
    asked = (jobs[number] for number in question.jobs if number in jobs)
    return _rank(cycle, question, list(filter(may_see, asked)))


def explain(cycle: Cycle, job: SchedJob) -> Explanation:
    view, found = cycle.view, _place_in_queue(cycle, job)
    if not found:
        return Explanation(job.number)
    group, order_key = found
    explainer, estimator = PendingExplainer(cycle), StartEstimator(cycle)
    reserved = next(
        (each for each in explainer.backfill_reservations if each.candidate.job == job.number), None
    )
    reason = claim_reasons(view).get(job.number) or (
        explainer.reason_with_start(reserved, group) if reserved else explainer.reason(group)
    )
    order = partial(_order, now=cycle.now)
    groups = [each for each in view.job_queue.groups.values() if each.active]
    ahead = sum(
        bisect_left(g.order_keys, order(group, order_key), key=partial(order, g)) for g in groups
    )
    return Explanation(
        job=job.number,
        place=ahead + 1,
        line=sum(len(each.order_keys) for each in groups),
        reason=reason,
        points=view.job_queue.points(group, cycle.now - order_key[0]),
        shares=tuple(
            ShareOfUse(key.finished.kind, key.finished.name, key.share, key.target, key.points)
            for key in group.share_keys
            if view.fair_share.counts(key)
        ),
        estimate=estimator.of(job.number) or estimator.at_least(group),
        node_reasons=node_verdicts(cycle, explainer, job.number, group),
    )


def _rank(cycle: Cycle, question: Rank, jobs: list[SchedJob]) -> Ranking:
    estimator = StartEstimator(cycle) if question.estimates else None
    positions = {}
    for job in jobs:
        if found := _place_in_queue(cycle, job):
            group, order_key = found
            estimate = estimator and estimator.of(job.number)
            positions[job.number] = QueuePosition(
                group.priority(order_key[0], question.at or cycle.now),
                cycle.view.demand(group).over_a_limit(),
                estimate.start_at if estimate else 0.0,
            )
    return Ranking(positions)


def _place_in_queue(cycle: Cycle, job: SchedJob) -> tuple[ShapeGroup, OrderKey] | None:
    order_key = job.order_key
    if order_key is None:
        return None
    group = cycle.view.job_queue.group_of(next(task for task in job.tasks if task.startable))
    return (group, order_key) if group.active else None


def _order(group: ShapeGroup, order_key: OrderKey, now: float) -> tuple[float, OrderKey]:
    return -group.priority(order_key[0], now), order_key
