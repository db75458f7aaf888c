"""Builds the rows that show a job's tasks and subtasks."""

import shlex
from itertools import islice

from msgspec.structs import replace

from torsion.model.job.job import Job, run_state
from torsion.model.job.naming import job_name_of, stream_path_of
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import Run
from torsion.model.job.sweeps import Sweep
from torsion.model.job.task import Task
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.model.resources.request import ResourceRequest
from torsion.protocol.client.job_summary import (
    STATUS_OF,
    counts_of,
    shown_as_held,
    task_phase,
    waiting_phase,
    waiting_status,
)
from torsion.protocol.client.task_views import Phase, Status, SubtaskView, TaskView
from torsion.server.core.access import Requestor, Role
from torsion.server.core.jobs import retention
from torsion.server.core.queries import comments
from torsion.server.core.queries.task_queries import may_see_details
from torsion.server.core.run.usage import live_usage
from torsion.server.core.state import ServerState
from torsion.server.core.tasks import task_control, task_dependencies

_SPANS_NAMED = 10


class TaskRowBuilder:
    """Shows one job's tasks to one requestor, given their definitions and their runs."""

    def __init__(
        self,
        state: ServerState,
        requestor: Requestor,
        job: Job,
        definitions: dict[str, TaskDefinition],
        live_runs: dict[int, Run | None],
        last_runs: dict[int, Run | None],
    ) -> None:
        self._state = state
        self._requestor = requestor
        self._job = job
        self._definitions = definitions
        self._live_runs = live_runs
        self._last_runs = last_runs
        self._unmet = task_dependencies.unmet_names(job)
        self._waiting_status = waiting_status(job)
        self._requests: dict[str, ResourceRequest] = {}
        self._waits: dict[object, Reason | None] = {}

    def task(self, task: Task) -> TaskView:
        job, definition = self._job, self._definition(task)
        request, members = self._request(task), task.spec.members
        only = None if task_control.is_sweep(job, task) else self.subtask(members.first)
        if only:
            reason = only.reason
        elif task.idle:
            reason = self._why_waiting(task, None)
        else:
            reason = task.reason if task.deleted else None
        counts = counts_of([task])
        held = counts.queued if self._waiting_status is Status.HELD else len(shown_as_held(task))
        return TaskView(
            job=job.number,
            task=task.id,
            phase=task_phase(job, task),
            counts=replace(counts, held=held),
            definition=replace(
                definition, cores=0 if job.from_clusrun else request.slots, runtime=request.walltime
            ),
            started_at=only.started_at if only else task.started_at,
            ended_at=task.ended_at,
            reason=reason,
            only=only,
            status=only.status if only else self._status(task),
            indices=_abridged(members) if job.array else "",
        )

    def _status(self, task: Task) -> Status | None:
        if task.over:
            return None
        if task.running:
            return Status.RUNNING
        return self._waiting_status if task.waiting else Status.HELD

    def _request(self, task: Task) -> ResourceRequest:
        if task.spec.shape not in self._requests:
            self._requests[task.spec.shape] = self._job.for_task(task).request
        return self._requests[task.spec.shape]

    def subtask(self, member: int) -> SubtaskView:
        job, task = self._job, self._job.task_of(member)
        sub = task.spec.members.ordinal(member) if task_control.is_sweep(job, task) else 0
        definition = self._definition(task)
        if job.composed:
            value = definition.sweep.value(sub) if definition.sweep else None
            definition = definition.of_subtask(sub)
        else:
            value, definition = member if sub else None, self._of_script(definition, member)
        view = SubtaskView(
            *(job.number, task.id, sub, waiting_phase(job)),
            member=member if job.has_members else None,
            value=value,
            name=definition.name,
            command=definition.command,
            workdir=definition.workdir,
            stdin=definition.stdin,
            stdout=definition.stdout,
            stderr=definition.stderr,
            nodes=task.spec.nodes[sub - 1 : sub],
            walltime_limit=self._request(task).walltime,
        )
        if member in task.waiting or member in task.held:
            status = Status.HELD if member in shown_as_held(task) else self._waiting_status
            return replace(view, status=status, reason=self._why_waiting(task, member))
        return self._with_run(view, task, member)

    def _with_run(self, view: SubtaskView, task: Task, member: int) -> SubtaskView:
        state, job, attempt = self._state, self._job, task.next_attempt(member)
        if run := self._live_runs.get(member):
            usage, reason = live_usage(state, run), comments.why_running(state, run)
            status = STATUS_OF[run_state(run)]
            view = replace(view, phase=Phase.RUNNING, status=status, usage=usage, reason=reason)
        else:
            phase = Phase.FINISHED if member in task.succeeded else Phase.CANCELED
            view = replace(view, phase=Phase.FAILED if member in task.failed else phase)
            run = task.result or self._last_runs.get(member)
            if not (run and run.obit and run.id.attempt == attempt):
                if member not in task.deleted:
                    code, reason = retention.run_not_kept(job, task, member)
                    return replace(
                        view, attempt=attempt, exit_code=code, reason=reason, folded=True
                    )
                reason = task.reason or because(ReasonKind.TASK_DELETED)
                if job.array and task.abandoned:  # Its members may have ended for several reasons.
                    reason = comments.why_deleted(state, job, member)
                return replace(view, reason=reason, ended_at=task.ended_at)
            view = replace(
                view,
                ended_at=run.ended_at,
                exit_code=run.obit.exit_status,
                usage=run.usage,
                reason=run.obit.reason,
                printed=run.printed,
            )
        nodes = tuple(part.node for part in run.parts)
        return replace(
            view,
            nodes=nodes,
            cores=run.slots,
            attempt=attempt,
            started_at=run.started_at,
            memory_limit=sum(part.memory for part in run.parts),
            gpus=sum(len(part.gpus) for part in run.parts),
        )

    def _why_waiting(self, task: Task, member: int | None) -> Reason | None:
        """The answer is cached for similar tasks, since finding it visits every task."""
        if member is not None and member in task.gated:
            return comments.why_waiting(self._state, self._job, member)
        if member is not None and member in task.held:
            return because(ReasonKind.TASKS_HELD, job=self._state.id_of(self._job, member))
        if task.blocked and self._job.eligible:
            return comments.why_blocked(task, self._unmet)
        key = task.spec.shape, bool(task.waiting), bool(task.startable)
        if key not in self._waits:
            self._waits[key] = comments.why_waiting(self._state, self._job, task=task)
        return self._waits[key]

    def _definition(self, task: Task) -> TaskDefinition:
        job, requestor, spec = self._job, self._requestor, task.spec
        if job.composed:
            definition = self._definitions[spec.definition]
            if job.spec.init_dir and not definition.workdir.startswith(("/", "~")):
                workdir = f"{job.spec.init_dir}/{definition.workdir}".removesuffix("/")
                definition = replace(definition, workdir=workdir)
        else:
            members = spec.members
            even = len(members) == (members.last - members.first) // members.step + 1
            definition = TaskDefinition(
                command=shlex.join(spec.command) or f"{job.spec.name} {spec.arguments}".strip(),
                name=job.spec.name,
                sweep=Sweep(members.first, members.last, members.step)
                if job.array and even
                else None,
                workdir=job.spec.init_dir,
            )
        if not may_see_details(requestor, job):
            return TaskDefinition("", definition.name, definition.sweep, definition.depends_on)
        secrets_too = requestor.owns(job) or requestor.role is Role.MANAGER
        return definition if secrets_too else replace(definition, environment={})

    def _of_script(self, definition: TaskDefinition, member: int) -> TaskDefinition:
        job = self._job
        definition = replace(definition, name=job_name_of(job, member))
        if job.spec.interactive or not may_see_details(self._requestor, job):
            return definition
        letters = {"oe": "oo", "eo": "ee"}.get(job.spec.join, "oe")
        out, err = (stream_path_of(job, letter, member) for letter in letters)
        return replace(definition, stdout=out, stderr=err)


def _abridged(members: Ranges) -> str:
    first = Ranges.of(islice(members.stretches(), _SPANS_NAMED), members.step)
    return str(first) if first.last == members.last else f"{first},…,{members.last}"
