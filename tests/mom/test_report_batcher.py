"""Reports reach the server, and the start of a short job may be left out."""

import asyncio

from msgspec.structs import replace

from tests.mom.orders import run_id
from torsion.model.job.run import EndKind, Obit
from torsion.mom.events import Send
from torsion.mom.report_batcher import ReportBatcher
from torsion.protocol.mom import PartReport


def test_a_report_that_can_wait_is_sent_unless_a_later_one_was():
    short, long = (PartReport(run_id(job), "spool", up=True) for job in (1, 2))
    ended = replace(short, obit=Obit(EndKind.EXITED))

    async def story():
        posted = asyncio.Queue()
        batcher = ReportBatcher(posted.put_nowait)
        for effect in (Send(short, can_wait=True), Send(long, can_wait=True), Send(ended)):
            batcher.send(effect)
        assert posted.qsize() == 1
        assert [await posted.get(), await posted.get(), posted.qsize()] == [ended, long, 0]

    asyncio.run(story())
