"""Decides when pbs_mom checks the node's health, and what each check includes. It does no I/O."""

from math import inf

from torsion.model.job.run import EndKind, Obit
from torsion.mom.events import CheckHealth

FAILURES_BEFORE_TRIAL = 3
TRIAL_PAUSE_SECONDS = 5.0  # The least time between trial jobs for jobs that start and then fail.
PROLOGUE_RETEST_SECONDS = 600.0  # After this, real jobs may again try a prologue that has failed.


class CheckSchedule:
    """One check runs at a time. What is asked for meanwhile goes into the next one."""

    def __init__(self) -> None:
        self.begun = 0  # The checks are numbered from 1.
        self.ended = 0
        self._wants_thorough = False
        self._wants_trial = False
        self._trial_at = -inf
        self._failures_in_a_row = 0
        self._failed_prologue = ""
        self._retest_prologue_until = -inf

    @property
    def has_backlog(self) -> bool:
        """Whether a thorough check or a trial job has been asked for and has not begun."""
        return self._wants_thorough or self._wants_trial

    def request(self, now: float, thorough: bool, trial: bool) -> CheckHealth | None:
        """Returns the check to begin now, or None if one is already running."""
        self._wants_thorough |= thorough
        self._wants_trial |= trial
        if self.begun != self.ended:
            return None
        self.begun += 1
        prologue = self._failed_prologue if now < self._retest_prologue_until else ""
        check = CheckHealth(self._wants_thorough, prologue, self._wants_trial)
        if self._wants_trial:
            self._trial_at = now
        self._wants_thorough = self._wants_trial = False
        return check

    def on_check_ended(self) -> None:
        self.ended = self.begun

    def on_prologue_failed(self, path: str, now: float) -> None:
        self._failed_prologue, self._retest_prologue_until = path, now + PROLOGUE_RETEST_SECONDS

    def on_job_started(self) -> None:
        self._failed_prologue = ""

    def on_job_ended(self, obit: Obit, now: float) -> bool:
        """Returns whether so many jobs in a row have failed that a trial job is due.

        A fault of the node can let a job start and then end it, as when its shell cannot read it.
        """
        succeeded = obit.kind is EndKind.EXITED and obit.exit_status == 0
        self._failures_in_a_row = 0 if succeeded else self._failures_in_a_row + 1
        if self._failures_in_a_row < FAILURES_BEFORE_TRIAL:
            return False
        return obit.kind is EndKind.LOST or now - self._trial_at >= TRIAL_PAUSE_SECONDS
