"""The program that `qsub -W block=true` hands over to. It waits, and exits as the job did."""

import signal
import sys
import time
from functools import partial

from torsion.commands.framework.call import NoAnswer, ServerRefused
from torsion.commands.framework.session import Session
from torsion.commands.held_jobs import fault_notice
from torsion.formats.reasons import sentence
from torsion.model.errors import Failure, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.protocol.client.replies import JobListing, JobRow
from torsion.protocol.client.requests import ListJobs

_NOT_ITS_OWN_END = 3  # PBS Pro's status for a job that was deleted
_LONGEST_PAUSE_SECONDS = 2.0


def _print_note(command: str, text: str) -> None:
    if sys.stderr.isatty():
        print(f"{command}: {text}", file=sys.stderr)


def final_row(command: str, job: JobRef) -> JobRow:
    """Waits for the job to end. The job outlives any outage, so the wait does too."""
    started, said = time.monotonic(), ""
    with Session(on_delay=partial(_print_note, command)) as session:
        while True:
            try:
                page = session.ask(ListJobs((job,)), JobListing)
            except NoAnswer:
                time.sleep(_LONGEST_PAUSE_SECONDS)
                continue
            if page.refusals:
                raise ServerRefused(page.refusals[0])
            if page.rows[0].state is JobState.COMPLETE:
                return page.rows[0]
            # This goes to a pipe too, since the wait would otherwise never end and never say why.
            if (notice := fault_notice(page.rows[0])) and notice != said:
                print(f"{command}: {notice}", file=sys.stderr, flush=True)
            said = notice
            time.sleep(min(0.02 + (time.monotonic() - started) / 10, _LONGEST_PAUSE_SECONDS))


def main(job_id: str) -> int:
    try:
        row = final_row("qsub", JobRef.parse(job_id))
    except KeyboardInterrupt:
        print(f"qsub: no longer waiting, but {job_id} goes on; qdel stops it", file=sys.stderr)
        return 128 + signal.SIGINT
    except (Failure, Refused) as error:
        print(f"qsub: cannot wait for {job_id}: {error}", file=sys.stderr)
        return 1
    status = row.exit_status or 0
    if 0 <= status < 256:
        return status
    cause = sentence(row.reason) if row.reason else f"exit_status {status}"
    print(f"qsub: job {job_id}: {cause}", file=sys.stderr)
    return _NOT_ITS_OWN_END


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
