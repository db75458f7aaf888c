"""Screens jobs for BrowseJobs, cheaply enough that a search can pass over a whole backlog.

Each test is one comprehension over plain fields, since a call for each job would cost five times as
much. A live job that passes may still be in another state than was asked for.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import attrgetter

from torsion.model.cluster.account_names import name_key, possible_names
from torsion.model.job.job import Job, JobState
from torsion.protocol.client.task_requests import BrowseJobs
from torsion.protocol.client.task_views import JobView, Phase, Status
from torsion.server.core import access
from torsion.server.core.access import Requestor
from torsion.server.core.indexes import WHOLE_SERVER
from torsion.server.core.state import ServerState

_MOST_OWNERS = 2000
_STATUSES_IN: dict[Phase, tuple[Status, ...]] = {
    Phase.QUEUED: (Status.QUEUED, Status.HELD, Status.WAITING),
    **{phase: (Status(phase),) for phase in Phase if phase is not Phase.QUEUED},
}


class JobsFilter:
    def __init__(self, state: ServerState, requestor: Requestor, query: BrowseJobs) -> None:
        self._state, self._query, self._caller = state, query, requestor.identity
        self._sees_all = access.sees_all(state, requestor)
        self._name = query.name.casefold()
        is_host = partial(access.is_known_host, state)
        users = {name_key(name) for typed in query.users for name in possible_names(typed, is_host)}
        self._is_wanted: Callable[[str], bool] = cache(lambda user: name_key(user) in users)
        self._screened_requests, self._wanted_requests = set[int](), set[int]()

    def owners(self) -> list[str]:
        everyone = sorted(self._state.index.memory)[:_MOST_OWNERS]
        return everyone if self._sees_all else [self._caller.user]

    def of_history(self, views: Sequence[JobView]) -> list[JobView]:
        query, caller = self._query, (self._caller.user, self._caller.uid)
        return [
            view
            for view in views
            if self._name in view.name.casefold()
            and (self._sees_all or (view.owner, view.owner_uid) == caller)
            and (not query.users or self._is_wanted(view.owner))
            and query.queue in ("", view.queue)
            and query.project in ("", view.project)
            and view.created_at >= query.since
            and all(not asked or view.phase in asked for asked in (query.phases, query.statuses))
        ]

    def of_live(self, numbers: list[int]) -> list[Job]:
        """Returns the outlines of the jobs that pass. The numbers go down, with none left out."""
        table, name, since = self._state.jobs, self._name, self._query.since
        jobs = self._of_like_jobs(list(filter(None, map(table.rows.get, numbers))))
        if numbers and (packed := table.search_packs(numbers[-1], numbers[0], name, self._wanted)):
            jobs = sorted(jobs + packed, key=attrgetter("number"), reverse=True)
        if name:
            jobs = [job for job in jobs if name in job.spec.name.casefold()]
        return [job for job in jobs if job.created_at >= since] if since else jobs

    def _wanted(self, requests: set[int]) -> set[int]:
        if new := requests - self._screened_requests:
            outlines = [self._state.jobs.requests[each].outline for each in new]
            self._wanted_requests.update(-job.number for job in self._of_like_jobs(outlines))
            self._screened_requests |= new
        return requests & self._wanted_requests

    def _of_like_jobs(self, jobs: list[Job]) -> list[Job]:
        """Makes the tests that give the same result for all jobs of one shared request."""
        query = self._query
        if not self._sees_all:
            uid, user = self._caller.uid, self._caller.user
            jobs = [job for job in jobs if job.owner.uid == uid and job.owner.user == user]
        if query.queue:
            jobs = [job for job in jobs if job.queue == query.queue]
        if query.project:
            jobs = [job for job in jobs if job.spec.project == query.project]
        if query.users:
            jobs = [job for job in jobs if self._is_wanted(job.owner.user)]
        if query.statuses:
            jobs = self._possibly_in(set(query.statuses), jobs)
        if query.phases:
            statuses = {status for phase in query.phases for status in _STATUSES_IN[phase]}
            jobs = self._possibly_in(statuses, jobs)
        return jobs

    def _possibly_in(self, statuses: set[Status], jobs: list[Job]) -> list[Job]:
        kept: set[int] = set()
        if statuses & {Status.FINISHED, Status.FAILED, Status.CANCELED}:
            kept.update([job.number for job in jobs if job.exit_status is not None])
        if statuses & {Status.RUNNING, Status.SUSPENDED, Status.EXITING}:
            slots = self._state.index.slots
            kept.update([job.number for job in jobs if job.started_at or job.number in slots])
        if Status.CONFIGURING in statuses:
            kept.update([job.number for job in jobs if job.configuring])
        if Status.WAITING in statuses:
            kept.update([job.number for job in jobs if job.deferred])
        counts = self._state.index.states[WHOLE_SERVER]
        if Status.QUEUED in statuses and counts[JobState.QUEUED]:
            free = [job for job in jobs if not (job.holds or job.deferred)]
            kept.update([j.number for j in free if not (j.dependencies and j.awaits_others)])
        if Status.HELD in statuses and counts[JobState.HELD]:
            kept.update([job.number for job in jobs if _may_be_held(job)])
        return [job for job in jobs if job.number in kept] if kept else []


def _may_be_held(job: Job) -> bool:
    if job.holds or job.dependencies or job.expected_dependencies or len(job.tasks) != 1:
        return True
    return not job.tasks[0].waiting.spans
