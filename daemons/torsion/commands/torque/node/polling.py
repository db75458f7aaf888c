"""Polls one job from a program that runs in the caller's process."""

import time
from collections.abc import Iterator
from typing import TypeVar

from torsion.commands.framework.call import ServerRefused
from torsion.commands.framework.session import Session
from torsion.model.errors import Code, Refused
from torsion.model.job.ids import JobRef
from torsion.protocol.client.node_queries import Peeked, RunLocation, RunQuestion
from torsion.protocol.client.replies import JobListing, JobRow
from torsion.protocol.client.requests import AskRun, ListJobs

Answer = TypeVar("Answer", Peeked, RunLocation)


def job_row(session: Session, job: JobRef) -> JobRow:
    page = session.ask(ListJobs((job,)), JobListing)
    if page.refusals:
        raise ServerRefused(page.refusals[0])
    return page.rows[0]


def ask_if_running(
    session: Session, job: JobRef, question: RunQuestion, expected: type[Answer]
) -> Answer | None:
    try:
        return session.ask(AskRun(job, question), expected)
    except Refused as refusal:
        if refusal.code is not Code.BAD_STATE:
            raise
        return None


def poll(longest_pause: float) -> Iterator[float]:
    """Yields the time waited so far: often at first, then ever more rarely."""
    started = time.monotonic()
    while True:
        yield (waited := time.monotonic() - started)
        time.sleep(min(0.02 + waited / 10, longest_pause))
