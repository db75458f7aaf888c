"""How a job from qsub differs from one that `job new` composed of tasks."""

from typing import NamedTuple

from torsion.model.reason_kinds import ReasonKind


class JobOrigin(NamedTuple):
    # Its one task is a script. Otherwise each task has a TaskDefinition, with its own command.
    has_script: bool
    # Its stdout and stderr go to files. Otherwise the store keeps each task's output.
    has_output_files: bool
    # It may be given more tasks, so its members are not all known until it has ended.
    may_grow: bool
    deleted_reason: ReasonKind
    member_limit_reason: ReasonKind
    longest_deletion_note: int


FROM_QSUB = JobOrigin(
    has_script=True,
    has_output_files=True,
    may_grow=False,
    deleted_reason=ReasonKind.DELETED,
    member_limit_reason=ReasonKind.ARRAY_LIMIT,
    longest_deletion_note=4096,
)
FROM_TASKS = JobOrigin(
    has_script=False,
    has_output_files=False,
    may_grow=True,
    deleted_reason=ReasonKind.CANCELED,
    member_limit_reason=ReasonKind.SWEEP_LIMIT,
    longest_deletion_note=200,  # each of its tasks keeps a copy
)
