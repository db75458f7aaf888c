"""Delays reports that can wait, so that a short job's start and end are sent as one report."""

import asyncio
from collections.abc import Callable

from torsion.model.job.ids import RunId
from torsion.mom.events import Send
from torsion.protocol.mom import PartReport, Report

_WAIT_SECONDS = 0.2


class ReportBatcher:
    def __init__(self, post: Callable[[Report], None]) -> None:
        self._post = post
        # The reports are in the order in which they are due.
        self._waiting: dict[RunId, tuple[float, PartReport]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()

    def send(self, effect: Send) -> None:
        report = effect.report
        if isinstance(report, PartReport):
            self._waiting.pop(report.first_run, None)
            if effect.can_wait:
                self._waiting[report.first_run] = self._loop.time() + _WAIT_SECONDS, report
                self._timer = self._timer or self._loop.call_later(_WAIT_SECONDS, self._send_due)
                return
        self._post(report)

    def _send_due(self) -> None:
        self._timer = None
        for run, (due, report) in list(self._waiting.items()):
            if due > self._loop.time():
                self._timer = self._loop.call_at(due, self._send_due)
                return
            del self._waiting[run]
            self._post(report)
