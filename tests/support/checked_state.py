"""A ServerState that checks every change of a job, a run or a part against the state tables."""

from torsion.model.job.job import Job, JobState, run_state
from torsion.model.job.run import Run
from torsion.model.job.states import JOB_TRANSITIONS, PART_TRANSITIONS, RUN_TRANSITIONS
from torsion.server.core.state import ServerState


class CheckedState(ServerState):
    """`unlisted` collects the changes that no table has, since the server catches exceptions."""

    def __init__(self, site):
        super().__init__(site)
        self.unlisted = []

    def put(self, row):
        if isinstance(row, Job):
            old = self.jobs.get(row.number)
            self._check(f"job {row.key}", JOB_TRANSITIONS, old and old.state, row.state)
        elif isinstance(row, Run):
            old = self.runs.get(row.key)
            self._check(f"run {row.key}", RUN_TRANSITIONS, old and run_state(old), run_state(row))
            for before, after in zip(old.parts, row.parts, strict=True) if old else ():
                next_states = {before.state: PART_TRANSITIONS[before.state].values()}
                self._check(f"a part of {row.key}", next_states, before.state, after.state)
        super().put(row)

    def drop(self, row):
        if isinstance(row, Run) and (old := self.runs.get(row.key)):
            self._check(f"run {row.key}", RUN_TRANSITIONS, run_state(old), JobState.COMPLETE)
        super().drop(row)

    def _check(self, subject, table, old, new):
        if new is not old and new not in table.get(old, ()):
            self.unlisted.append(f"{subject} went from {old} to {new}")
