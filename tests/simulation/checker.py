"""Checks the cluster's guarantees against what was asked, answered, committed and really run."""

from collections import Counter

from tests.simulation.world import LATEST_SECONDS
from torsion.model.job.run import EndKind
from torsion.protocol.client import requests
from torsion.protocol.client.replies import Done, Refusal, Submitted
from torsion.protocol.client.task_requests import Cancel, CreateJob, Requeue
from torsion.protocol.store import commits
from torsion.protocol.store.job_table import JobTable
from torsion.protocol.store.tables import PACK_TABLES, Table

_NEVER_RAN = (EndKind.WITHDRAWN, EndKind.CANNOT_START, EndKind.NODE_FAULT)


class BrokenPromise(AssertionError):
    pass


def require(held, promise, subject):
    if not held:
        raise BrokenPromise(f"{promise}: {subject}")


class Checker:
    def __init__(self, cluster):
        self._cluster = cluster
        self.jobs, self.unfinished, self.runs = {}, {}, {}
        self.begun = set()
        self.packed, self.times_packed = JobTable(), 0
        self._numbers = {}  # by name, which is a request's own
        self._committed_at, self._results, self._statuses = {}, {}, {}
        self._fleeting = set()  # attempts that began and were forced to end within one commit
        self._starts = Counter()
        self._deleted = {}
        # Jobs for which somebody asked that an ended member run again, that a running one start
        # afresh, or that one stop.
        self._reopened, self._repeatable, self._stopped = set(), set(), set()

    def on_request(self, body):
        if isinstance(body, requests.DeleteJob | requests.RerunJob | Cancel | Requeue):
            self._stopped.add(body.job.number)
        if isinstance(body, requests.RerunJob | Requeue):
            self._reopened.add(body.job.number)
        if isinstance(body, Requeue) or getattr(body, "failed_only", False):
            self._repeatable.add(body.job.number)

    def on_reply(self, body, result):
        if isinstance(body, requests.Submit | CreateJob) and not isinstance(result, Refusal):
            printed = result.id.split(".")[0] if isinstance(result, Submitted) else result.job
            stored = self._numbers.get(body.spec.name)
            require(str(stored) == str(printed).rstrip("[]"), "a printed id is stored", printed)
        elif isinstance(body, requests.DeleteJob) and isinstance(result, Done):
            self._deleted.setdefault(body.job.number, []).append(body.members)

    def on_commit(self, commit):
        for write in commit.writes:
            if isinstance(write, commits.MemberEnded):
                self._note_result(write.run)
        moved = []
        for change in commit.changes:
            if change.table in PACK_TABLES:
                moved += self.packed.apply_to_packs(change.table, change.key, change.row).jobs
        rows = self._cluster.store.rows[Table.JOBS]
        for number, _ in moved:
            places = (number in self.packed) + (str(number) in rows)
            archived = number in self._cluster.store.history
            require(places + archived == 1, "a job is in one place", number)
        for change in commit.changes:
            if change.table is Table.JOBS:
                self._note_job(int(change.key), change.row)
        for change in commit.changes:
            if change.table is Table.RUNS:
                self._note_run(change.key, change.row)
        taken = Counter(
            (part.node, kind, unit)
            for run in self.runs.values()
            for part in run.parts
            for kind, units in (("slot", () if run.lent_at else part.slots), ("GPU", part.gpus))
            for unit in units
        )
        for unit, times in taken.most_common(1):
            require(times == 1, "no slot or GPU is given twice", unit)

    def on_spawn(self, node, run):
        require(run not in node.supervisors, "a part has one supervisor", run)

    def on_script_begun(self, run):
        stored = run in self._committed_at or (run.job, run.task, run.attempt) in self._fleeting
        require(stored, "a run is stored before it starts", run)
        require(run not in self.begun, "a run starts once", run)
        self.begun.add(run)
        self._check_truth_of(run)
        self._starts[member := (run.job, run.task, run.member)] += 1
        may_repeat = self.jobs[run.job].spec.rerunnable or run.job in self._repeatable
        require(may_repeat or self._starts[member] == 1, "a job with -r n starts once", run)

    def on_script_ended(self, run, status):
        self._statuses[run] = status

    def _note_job(self, number, job):
        if job is None and (packed := self.packed.get(number)):
            require(packed == self.jobs[number], "packing changes no job", number)
            self.times_packed += 1
            return
        if job is None:
            require(number in self._cluster.store.history, "no job vanishes", number)
            require(number not in self.unfinished, "no job vanishes", number)
            return
        first = self._numbers.setdefault(job.spec.name, number)
        require(first == number, "a request makes one job", f"{first} and {number}")
        earlier = self.jobs.get(number, job)
        require(earlier.spec.name == job.spec.name, "a number is used once", number)
        self.jobs[number] = self.unfinished[number] = job
        if job.ended:
            del self.unfinished[number]
        for task in job.tasks:
            if task.result and task.result.id not in self._results:
                self._note_result(task.result)

    def _note_run(self, key, run):
        if run is None:
            if key in self.runs:
                self._check_end_of(self.runs.pop(key))
            elif (numbers := tuple(map(int, key.split("."))))[0] in self._stopped:
                self._fleeting.add((*numbers[:2], numbers[3]))
            return
        if key not in self.runs:
            if run.id == run.first_id:
                self._committed_at[run.id] = self._cluster.world.now
            if run.id != run.first_id:  # Its node started it, perhaps before it heard of a qdel.
                killed = run.stop or not self._is_deleted(run.id)
                require(killed, "a deleted member that has started is killed", run.id)
            for member in run.series.members if run.series and run.id == run.first_id else ():
                self._committed_at[following := run.id.of_member(member)] = self._cluster.world.now
                require(not self._is_deleted(following), "a deleted job never starts", following)
            deleted = run.id == run.first_id and self._is_deleted(run.id)
            require(not deleted, "a deleted job never starts", run.id)
        self.runs[key] = run

    def _is_deleted(self, run):
        choices = () if run.job in self._reopened else self._deleted.get(run.job, ())
        return any(members is None or run.member in members for members in choices)

    def _note_result(self, run):
        self._results[run.id] = run
        self._check_truth_of(run.id)
        if run.obit.kind is EndKind.EXITED and run.began:
            status = self._statuses.get(run.id)
            require(run.obit.exit_status == status, "an exit status is the script's", run.id)

    def _check_truth_of(self, run_id):
        result = self._results.get(run_id)
        denied = result and result.obit.kind in _NEVER_RAN
        require(
            not (denied and run_id in self.begun), "what is said not to have run has not", run_id
        )

    def _check_end_of(self, run):
        """The report of a fault may be late, and so may end a run that began after it."""
        since = self._committed_at[run.id] - LATEST_SECONDS
        faulty = any(self._cluster.nodes[part.node].faulty_since(since) for part in run.parts)
        result = self._results.get(run.id)
        finished = result and result.obit.kind is EndKind.EXITED
        excused = faulty or run.lost_to_preemption or run.id.job in self._stopped
        require(finished or excused, "a run on sound nodes is not given up", run.id)
