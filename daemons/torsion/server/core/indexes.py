"""Indexes and totals over the server's jobs, so that no request has to visit every job."""

from array import array
from bisect import bisect_left
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from heapq import heappush
from itertools import groupby
from operator import itemgetter

from torsion.model.job.job import Job, JobState, run_state
from torsion.model.job.run import Run
from torsion.model.job.task import Task
from torsion.protocol.store.packs import PAGE_SIZE, SharedRequest
from torsion.server.core.depend.dependants import Dependants
from torsion.server.core.depend.namesakes import Namesakes
from torsion.server.core.jobs.ended_jobs import EndedJobs

WHOLE_SERVER = ""
LARGE_BYTES = 4096  # anything smaller does not count against max_user_megabytes
TASKS_WEIGHT = ".tasks"  # after the job's key, names its tasks' size in `Job.quota_bytes`
# In a shared request, these take the place of the job's key and of the hashes of its own blobs.
OWN_ROW, OWN_BLOB = "row", "blob"
# What a job takes in pbs_server, pbs_sched and Redis together. Redis counts twice, since it forks
# to rewrite its log. Scripts and variables are in Redis alone, and the rest is also decoded.
JOB_MEMORY_BYTES = 8192
# A packed job takes a tenth of this, but qdel or a rollback may unpack all of them at once.
_PACKED_MEMORY_BYTES = 4096
_SHAPE_MEMORY_BYTES = 6144  # the scheduler's group, and the fields that equal jobs share
_BLOB_COPIES, _ROW_COPIES = 3, 8
_HELD, _RUNNING, _COMPLETE = JobState.HELD, JobState.RUNNING, JobState.COMPLETE  # slow to look up
_NEAR_THE_END = 10_000


class Indexes:
    """The heaps and `_numbers` may hold stale entries; whoever reads them checks."""

    def __init__(self) -> None:
        self.states: defaultdict[str, Counter[JobState]] = defaultdict(Counter)  # members, by queue
        self.assigned: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.unfinished: Counter[tuple[str, str]] = Counter()  # by (queue, user); one may be ""
        self.open_jobs: Counter[str] = Counter()  # unfinished, by user; an array is one
        self.stored_bytes: Counter[str] = Counter()  # by user, with each blob counted once
        self.memory: Counter[str] = Counter()  # bytes that jobs take on the head, by user
        self.total_memory = 0
        self.shapes: Counter[str] = Counter()  # how many listed jobs have each
        self._uses: Counter[tuple[str, str]] = Counter()  # by user and hash of a blob
        self.dependants = Dependants()
        self.namesakes: Namesakes | None = None
        self.ended = EndedJobs()
        self.in_queue: defaultdict[str, set[int]] = defaultdict(set)  # unfinished rows
        self.packed_in_queue = Counter[str]()
        self.changed_pages: set[int] = set()  # for the packer to look at
        self.deferred: list[tuple[float, int]] = []  # a heap of (not_before, job)
        self.completed: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)  # heaps
        # By job, the members whose dependants have yet to be checked. None is the whole job.
        self.unsettled: OrderedDict[int, set[int | None]] = OrderedDict()
        self.begun: Counter[int] = Counter()  # live runs whose script has started, by job
        self.deadlines: list[tuple[float, int]] = []  # a heap of (end of its run time, job)
        self.from_clusrun: set[int] = set()  # jobs from clusrun that have nodes left to start on
        self.slots: Counter[int] = Counter()  # in use, by job
        self.kept_bytes = 0  # the kept output of the jobs in memory
        self._numbers = array("q")
        self._in_order = True  # False after loading, or after a job came back from the history

    def replace_job(self, old: Job | None, new: Job | None) -> None:
        """In a job of many tasks, only the tasks that changed are counted again."""
        removed, added = old.tasks if old else (), new.tasks if new else ()
        if old and new and len(removed) > 1 and _counted_under(old) == _counted_under(new):
            changed = [pair for pair in zip(removed, added, strict=True) if pair[0] is not pair[1]]
            removed, added = tuple(pair[0] for pair in changed), tuple(pair[1] for pair in changed)
        before = self._count_members(old, removed, -1) if old else 0
        after = self._count_members(new, added, 1) if new else 0
        # Most changes, such as a start, leave the totals below as they are.
        stays = old and new and old.queue == new.queue and old.exit_status == new.exit_status
        same_shape = old and new and old.shape == new.shape
        for job, unfinished, sign in ((old, before, -1), (new, after, 1)):
            if job is None:
                continue
            if unfinished and not (stays and before == after):
                self._count_unfinished(job, sign * unfinished)
            if job.exit_status is None and not stays:
                self.open_jobs[job.owner.user] += sign
                _mark(self.in_queue[job.queue], job.number, sign)
            if not same_shape:
                self._count_shape(job, sign, JOB_MEMORY_BYTES)
            if job.quota_bytes:
                self._count_quota(job, sign)
        if (job := new or old) and (job.dependencies or (old and old.dependencies)):
            self.dependants.replace_job(job.number, old, new)
        if self.namesakes:
            self.namesakes.replace_job(old, new)
        self.ended.replace_job(old, new)
        if new:
            self._add_to_orderings(new, old)

    def count_packed(self, request: SharedRequest, change: int, total: int) -> None:
        """Counts the jobs that have entered or left packs. `total` is how many the request has."""
        job = request.outline
        self._count_unfinished(job, change * self._count_members(job, job.tasks, change))
        self.open_jobs[job.owner.user] += change
        self._count_shape(job, change, _PACKED_MEMORY_BYTES)
        self._count_quota(job, change)
        self.packed_in_queue[job.queue] += change
        own_bytes = _SHAPE_MEMORY_BYTES + _BLOB_COPIES * len(request.sample)
        self._count_memory(job.owner.user, own_bytes * (bool(total) - bool(total - change)))

    def _count_shape(self, job: Job, sign: int, job_bytes: int) -> None:
        before = self.shapes.pop(job.shape, 0)
        if after := before + sign:
            self.shapes[job.shape] = after
        for_shape = _SHAPE_MEMORY_BYTES * (bool(after) - bool(before))
        self._count_memory(job.owner.user, sign * job_bytes + for_shape)

    def _count_quota(self, job: Job, sign: int) -> None:
        user = job.owner.user
        for key, size in job.quota_bytes.items():
            name, added = key.partition(".")[0], size * sign
            is_blob = name not in (job.key, OWN_ROW)
            if is_blob and name != OWN_BLOB:
                before = self._uses.pop((user, key), 0)
                if after := before + sign:
                    self._uses[user, key] = after
                added = size * (bool(after) - bool(before))
            if size >= LARGE_BYTES or key.endswith(TASKS_WEIGHT):
                self.stored_bytes[user] += added
            self._count_memory(user, added * (_BLOB_COPIES if is_blob else _ROW_COPIES))

    def _count_memory(self, user: str, added: int) -> None:
        self.memory[user] += added
        self.total_memory += added

    def _count_unfinished(self, job: Job, change: int) -> None:
        unfinished, queue, user = self.unfinished, job.queue, job.owner.user
        unfinished[queue, ""] += change
        unfinished[queue, user] += change
        unfinished[WHOLE_SERVER, user] += change

    def _count_members(self, job: Job, tasks: tuple[Task, ...], sign: int) -> int:
        """Counts the members of these tasks by state, and returns how many are unfinished."""
        # A job with no task yet counts as one, so that the queues' limits bound those too.
        waiting = int(not job.tasks and not job.ended)
        held = running = ended = 0
        for task in tasks:
            running += task.running
            if task.waiting.spans:
                waiting += len(task.waiting)
            if task.held.spans:
                held += len(task.held)
            if task.succeeded.spans or task.failed.spans or task.deleted.spans:
                ended += len(task.succeeded) + len(task.failed) + len(task.deleted)
        own, whole = self.states[job.queue], self.states[WHOLE_SERVER]
        if held:
            own[_HELD] += sign * held
            whole[_HELD] += sign * held
        if running:
            own[_RUNNING] += sign * running
            whole[_RUNNING] += sign * running
        if ended:
            own[_COMPLETE] += sign * ended
            whole[_COMPLETE] += sign * ended
        self.kept_bytes += sign * job.kept_bytes
        if waiting:
            state = job.waiting_state
            own[state] += sign * waiting
            whole[state] += sign * waiting
            if job.from_clusrun and job.eligible:
                _mark(self.from_clusrun, job.number, sign)
        return waiting + held + running

    def replace_run(self, job: Job, old: Run | None, new: Run | None) -> None:
        """A run's slots and memory never change, so they are counted only as it comes and goes."""
        for run, sign in ((old, -1), (new, 1)):
            if run is None:
                continue
            if (state := run_state(run)) is not _RUNNING:
                for queue in (job.queue, WHOLE_SERVER):
                    self.states[queue][_RUNNING] -= sign
                    self.states[queue][state] += sign
            if not (old and new):
                self._count_assigned(job, run, sign)
            if run.began and (begun := self.begun.pop(job.number, 0) + sign):
                self.begun[job.number] = begun

    def _count_assigned(self, job: Job, run: Run, sign: int) -> None:
        nodes = slots = memory = 0
        for part in run.parts:
            nodes += sign
            slots += sign * len(part.slots)
            memory += sign * part.memory
        if in_use := self.slots.pop(job.number, 0) + slots:
            self.slots[job.number] = in_use
        for assigned in (self.assigned[job.queue], self.assigned[WHOLE_SERVER]):
            assigned["nodect"] += nodes
            assigned["ncpus"] += slots
            if memory:
                assigned["mem"] += memory

    def _add_to_orderings(self, job: Job, old: Job | None) -> None:
        if old is None:
            self._add_number(job.number)
        self.changed_pages.add(job.number // PAGE_SIZE)
        if job.deferred:
            heappush(self.deferred, (job.spec.not_before, job.number))
        if job.deadline and not (old and old.deadline == job.deadline):
            heappush(self.deadlines, (job.deadline, job.number))
        if job.ended:
            heappush(self.completed[job.queue], (job.ended_at, job.number))

    def _add_number(self, number: int) -> None:
        """A number that was set aside comes a little late, which must not cost a sort of all."""
        numbers = self._numbers
        if not numbers or numbers[-1] < number:
            numbers.append(number)
        elif self._in_order and numbers[position := bisect_left(numbers, number)] == number:
            pass  # It was in a pack.
        elif self._in_order and len(numbers) - position <= _NEAR_THE_END:
            numbers.insert(position, number)
        else:
            self._in_order = False
            numbers.append(number)

    def add_packed_numbers(self, numbers: list[int]) -> None:
        """They are in order, and are here already unless their pack is being loaded."""
        known = self._numbers
        if self._in_order and known and numbers and known[-1] >= numbers[0]:
            first = bisect_left(known, numbers[0])
            if set(known[first : first + PAGE_SIZE]).issuperset(numbers):
                return
            self._in_order = False
        known.extend(numbers)

    def numbers_from(self, first: int) -> Iterator[int]:
        for position in range(self._position(first), len(self._numbers)):
            yield self._numbers[position]

    def numbers_below(self, number: int) -> Iterator[int]:
        for position in reversed(range(self._position(number))):
            yield self._numbers[position]

    def _position(self, number: int) -> int:
        if not self._in_order:
            self._set_numbers(self._numbers)
        return bisect_left(self._numbers, number)

    def compact(self, live: Iterable[int], live_count: int) -> None:
        if len(self._numbers) > 2 * live_count + 1000:
            self._set_numbers(live)
            self.changed_pages &= {number // PAGE_SIZE for number in self._numbers}

    def _set_numbers(self, numbers: Iterable[int]) -> None:
        distinct = map(itemgetter(0), groupby(sorted(numbers)))
        self._numbers, self._in_order = array("q", distinct), True


def _counted_under(job: Job) -> tuple[str, JobState, int]:
    return job.queue, job.waiting_state, len(job.tasks)


def _mark(members: set[int], number: int, sign: int) -> None:
    if sign > 0:
        members.add(number)
    else:
        members.discard(number)
