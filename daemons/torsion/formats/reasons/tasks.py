"""The wording of the reasons about jobs of several tasks."""

from torsion.formats.reasons.wording import Wording
from torsion.model.reason_kinds import ReasonKind

WORDINGS = {
    ReasonKind.CONFIGURING: Wording(
        "Not Running: it has not been submitted yet", "submit it with `job submit /id:{job}`"
    ),
    ReasonKind.TASK_BLOCKED: Wording("Not Running: task {task} waits for {names} to finish"),
    ReasonKind.CORE_CAP: Wording(
        "Not Running: the job is using {used} of the {most} cores that it is capped at",
        "`job modify {job} /numcores:N` changes that",
    ),
    ReasonKind.SWEEP_LIMIT: Wording(
        "Not Running: a sweep may run only {limit} subtasks at once, by the server's max_slot_limit"
    ),
    ReasonKind.TASKS: Wording("Tasks: {tally}"),
    ReasonKind.TASKS_WITH_FAILURES: Wording(
        "Tasks: {tally}. Failed: {failed}",
        "`task view {first}` says why, and `job requeue {job}` runs only those again",
    ),
    ReasonKind.TASK_EXITED: Wording("Task exited with code {status}"),
    ReasonKind.TASK_EXIT_INVALID: Wording(
        "Task exited with code {status}, and the valid ones are {valid}"
    ),
    ReasonKind.RUN_NOT_KEPT: Wording(
        "Task {outcome}; the details of its run are only in the accounting file, since "
        "the job is past its share of the server's history_megabytes"
    ),
    ReasonKind.TASK_UNSTARTABLE: Wording("Task could not start on {node}: {cause}"),
    ReasonKind.TASK_SKIPPED: Wording(
        "Task canceled, since it depends on {name} (task {task}), which {outcome}",
        "requeueing that task brings this one back",
    ),
    ReasonKind.CANCELED: Wording("Canceled at request of {by}{note}"),
    ReasonKind.FIRST_FAILURE: Wording(
        "Stopped, since task {task} failed and the job is to fail with its first failure",
        "`task view {task}` says why, and `job requeue {job}` goes on from there",
    ),
    ReasonKind.JOB_OVER_TIME: Wording(
        "Stopped at the end of the job's run time, {limit_seconds}",
        "`job requeue {job}` goes on from there",
    ),
    ReasonKind.COMMAND_UNSENT: Wording("node {node} is down"),
    ReasonKind.INPUT_UNOPENABLE: Wording("cannot open its input file {path}: {error}"),
}
