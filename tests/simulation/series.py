"""Gives the simulated users arrays of short members, and checks what a series promises."""

from collections import Counter

from tests.simulation.checker import require
from tests.support.sharing import records
from torsion.protocol.store import commits
from torsion.protocol.store.live_tables import Cluster
from torsion.protocol.store.tables import FOLLOWED, Table

ARRAYS = ("1-30", "1-40%2", "1-60:2%1")
_LEAST_SIZE = 30


def duration(rng, launch):
    """Now and then a member of such an array takes far longer than its series may."""
    if len(launch.task.members) < _LEAST_SIZE:
        return rng.choice([0.0001, 0.01, 1, 5, 20, 60])
    return rng.choice([0.01, 0.05, 0.05, 0.3]) if rng.random() < 0.97 else 8


class SeriesChecker:
    """Follows the commits in tables of its own."""

    def __init__(self):
        self.followers = 0  # how many members have been seen to run without an order
        self._tables = Cluster()
        self._records = Counter()

    def on_commit(self, commit):
        tables, jobs = self._tables, set()
        for change in commit.changes:
            if change.table in FOLLOWED:
                before = tables.apply(change.table, change.key, change.row)
                if change.table is Table.RUNS and (run := change.row):
                    self.followers += not before and run.id != run.first_id
                if change.table in (Table.JOBS, Table.RUNS):
                    jobs.add(int(change.key.partition(".")[0]))
        for job in filter(None, map(tables.jobs.get, jobs)):
            for task in job.tasks:
                self._check_task(job, task)
        self._check_records(commit.writes)

    def _check_task(self, job, task):
        runs = [run for run in self._tables.runs_of(job.number) if run.id.task == task.id]
        in_series = [member for run in runs if run.series for member in run.series.members]
        require(sorted(in_series) == list(task.lined_up), "a member is in one series", job.number)
        sets = task.waiting, task.held, task.succeeded, task.failed, task.deleted
        members = sorted([*(run.id.member for run in runs), *(m for each in sets for m in each)])
        require(members == list(task.spec.members), "each member is in one state", job.number)
        require(task.running == len(runs), "each running member has a run", job.number)
        for run in runs:
            if run.series and run.series.is_open:
                may_start = job.eligible and not run.series.members - task.waiting
                require(may_start, "a series with a held or deleted member is recalled", run.id)

    def _check_records(self, writes):
        for each in records(writes):
            if each.kind in "SE":
                key = each.kind, each.job_id, each.fields["start_count"]
                self._records[key] += 1
                require(self._records[key] == 1, "a run has one record of each kind", key)
        for run in (each.run for each in writes if isinstance(each, commits.MemberEnded)):
            name = f"{run.id.job}[{run.id.member}].head", str(run.id.attempt)
            accounted = self._records["S", *name] and self._records["E", *name]
            require(accounted or not run.began, "a member that ran is accounted for", run.id)
