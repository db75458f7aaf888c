"""Recalls series, so that their nodes start none of the members that are left in them."""

from collections.abc import Iterable
from itertools import chain, islice

from msgspec.structs import replace

from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.ranges import EMPTY
from torsion.model.job.run import Run
from torsion.protocol.envelopes import ToMom
from torsion.protocol.mom import RecallSeries
from torsion.protocol.scheduler import MAX_PLACEMENTS
from torsion.server.core.state import ServerState


def recall(state: ServerState, run: Run) -> None:
    """The members stay lined up until the node has said which of them it has started."""
    if run.series and run.series.is_open:
        state.put(replace(run, series=replace(run.series, recalled=True)))
        order_recall(state, run)


def order_recall(state: ServerState, run: Run) -> None:
    # A node with a series can read this, even if a new server has yet to hear its capabilities.
    state.send(ToMom(run.parts[0].node, RecallSeries(run.first_id)))


def recall_named(state: ServerState, first_runs: Iterable[RunId]) -> None:
    for first in list(islice(first_runs, MAX_PLACEMENTS)):  # A recall changes the index.
        if run := state.series.get(first):
            recall(state, run)


def after_change(state: ServerState, before: Job, job: Job) -> None:
    """Recalls the series with members that may no longer start, or not as they were ordered."""
    altered = (job.spec, job.environment, job.queue) != (
        before.spec,
        before.environment,
        before.queue,
    )
    whole = altered or job.stopped != before.stopped or job.eligible < before.eligible
    for old, task in zip(before.tasks, job.tasks, strict=False):
        if not task.lined_up.spans:
            continue
        every, gone = whole or task.blocked > old.blocked or task.spec != old.spec, EMPTY
        if task.held is not old.held or task.deleted is not old.deleted:
            gone = (old.waiting - task.waiting) & task.lined_up
        runs = state.series.by_task.get((job.number, task.id), {}) if every or gone else {}
        for run in list(runs.values()):
            if every or (run.series and run.series.members & gone):
                recall(state, run)


def note_graceful_cancel(state: ServerState, runs: Iterable[Run]) -> None:
    """Such a member may have started before the server has heard of it, and must then run on."""
    for run in runs:
        if run.series and run.series.recalled:
            state.put(replace(run, series=replace(run.series, cancelled_gracefully=True)))


def after_reconfiguration(state: ServerState) -> None:
    """A new limit, reservation or state of a node may forbid any series, so all are decided anew.

    If there are too many for one handler, each of the rest is recalled at its next report.
    """
    state.soft_state.reconfigured_at = state.now
    recall_named(state, chain.from_iterable(state.series.by_task.values()))
