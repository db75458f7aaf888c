"""What the scheduler keeps of a job: no name, path or script, and nothing twice."""

from msgspec.structs import replace

from torsion.model.job.job import Job
from torsion.model.job.spec import JobSpec
from torsion.protocol.store.tables import Row

_MAX_SHAPES = 50_000  # remembered, of jobs present and gone


class SchedJobs:
    """Jobs of one shape have the same user, queue and request, so they share one copy."""

    def __init__(self) -> None:
        self._models: dict[str, Job] = {}

    def of(self, row: Row | None) -> Row | None:
        if not isinstance(row, Job):
            return row
        model, tasks = self._models.get(row.shape) or self._model_from(row), row.tasks
        if len(tasks) == len(model.tasks) == 1:
            ours, theirs = tasks[0], model.tasks[0]
            if replace(ours, spec=replace(ours.spec, script=theirs.spec.script)) == theirs:
                tasks = model.tasks
        return replace(
            row,
            owner=model.owner,
            submit_host="",
            queue=model.queue,
            spec=model.spec,
            tasks=tasks,
            environment="",
            created_at=0.0,
            modified_at=0.0,
            queued_at=0.0 if row.eligible_at else row.queued_at,
            rank=row.number if row.rank == row.number else row.rank,  # one object for both
            shape=model.shape,
            weights=model.weights,
        )

    def _model_from(self, job: Job) -> Job:
        if len(self._models) >= _MAX_SHAPES:
            self._models.clear()
        spec = JobSpec(
            resources=job.spec.resources,
            account=job.spec.account,
            priority=job.spec.priority,
            exclusive=job.spec.exclusive,
            strict=job.spec.strict,
            group=job.group,
            max_cores=job.spec.max_cores,
            runtime=job.spec.runtime,
        )
        model = replace(job, spec=spec, tasks=job.tasks[:1], dependencies=(), weights={})
        return self._models.setdefault(job.shape, model)
