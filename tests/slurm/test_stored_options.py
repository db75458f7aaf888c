"""Any program may submit a job in Slurm's dialect, and everybody's listings must survive it."""

from datetime import UTC

import pytest

from tests.support.server import Server
from torsion.formats.slurm import DIALECT, variables
from torsion.formats.slurm.listings import job_record
from torsion.formats.slurm.listings.job_view import Context, SlurmJob
from torsion.formats.slurm.times import TimeFormat

NAMES = (
    "command constraint cpus-per-task distribution gpus-per-task gres mail-type mem mincpus nice "
    "nodelist nodes ntasks-per-node time-min"
)


@pytest.mark.parametrize("value", ["", "0", "a:b:c:d", "\x1b[2J\x9b", "9" * 4400], ids=len)
def test_malformed_options_harm_neither_a_listing_nor_the_node(value):
    server, kept = Server(), dict.fromkeys(NAMES.split(), value)
    number = server.submit(dialect=DIALECT, dialect_options=kept)
    server.propose(number)
    ((_, order),) = server.take_orders()
    assert variables.of_job(order.launch, order.launch.run.parts[0])["SLURM_JOB_NUM_NODES"] == 1
    view = SlurmJob(Context(TimeFormat(UTC, {})), server.row(number))
    shown = job_record.record(job_record.job_lines(view, UTC), oneliner=True)
    assert shown.strip().isprintable()
    assert "CPUs/Task=1 " in shown
