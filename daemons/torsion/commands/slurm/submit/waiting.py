"""The program that `sbatch --wait` hands over to. It waits, and exits as the job did."""

import signal
import sys

from msgspec.structs import replace

from torsion.commands.framework.session import Session
from torsion.commands.torque.jobs.blocking import final_row
from torsion.model.errors import Failure, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.protocol.client.replies import JobListing, JobRow
from torsion.protocol.client.requests import JobFilter, ListJobs


def _status_of(row: JobRow) -> int:
    status = row.exit_status or 0
    return status if 0 <= status < 256 else 1


def _highest_status(job: JobRef) -> int:
    query, highest = ListJobs((job,), JobFilter(states=JobState.COMPLETE), members=True), 0
    with Session() as session:
        while True:
            page = session.ask(query, JobListing)
            highest = max(highest, *map(_status_of, page.rows), 0)
            if page.cursor is None:
                return highest
            query = replace(query, cursor=page.cursor)


def main(number: str) -> int:
    try:
        row = final_row("sbatch", job := JobRef(int(number)))
        return _highest_status(job) if row.job.array and row.exit_status else _status_of(row)
    except KeyboardInterrupt:
        print(f"sbatch: no longer waiting, but {number} goes on; scancel stops it", file=sys.stderr)
        return 128 + signal.SIGINT
    except (Failure, Refused) as error:
        print(f"sbatch: error: cannot wait for job {number}: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
