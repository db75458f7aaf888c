"""The reason that a run ended keeps its cause as data, so each reader gets it in their own zone."""

from datetime import UTC, timedelta, timezone

import msgspec
import pytest

from tests.support.server import ref
from torsion.formats.reasons import quotation, sentence
from torsion.model.job.run import EndKind
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import MAX_NESTING, Reason, because
from torsion.protocol.client.requests import HoldJob

EAST = timezone(timedelta(hours=9))
SILENT = because(ReasonKind.SILENT, at=86400 * 4)


@pytest.mark.parametrize(
    ("rerunnable", "expected"),
    [
        (True, "Requeued from n1: pbs_mom has been silent since Mon Jan 05 at {}"),
        (
            False,
            "Job was lost on n1: pbs_mom has been silent since Mon Jan 05 at {}; "
            "it is not rerunnable, so check its work and resubmit it",
        ),
    ],
)
def test_the_cause_of_a_loss_is_stored_as_data_and_shown_in_the_readers_zone(
    server, rerunnable, expected
):
    number = server.submit(rerunnable=rerunnable)
    server.end(server.start(number), kind=EndKind.LOST, reason=SILENT)
    server.restart()
    reason = server.state.jobs[number].reason
    assert reason.quoted == {"cause": SILENT}
    assert sentence(reason, UTC) == expected.format("00:00")
    assert sentence(reason, EAST) == expected.format("09:00")


def test_a_hold_quotes_its_cause_with_the_advice(server):
    number = server.submit()
    for _ in range(2):
        server.end(server.propose(number), kind=EndKind.CANNOT_START, reason=SILENT)
    assert sentence(SILENT, EAST) in sentence(server.row(number).reason, EAST)


def test_a_partly_run_job_says_why_the_rest_waits_in_the_readers_zone(server):
    number = server.compose(TaskDefinition("a"), TaskDefinition("b"))
    server.start(number)
    server.ok(HoldJob(ref(number)))
    reason = server.overview(number).reason
    assert "at 08:00" in quotation(reason, "cause", UTC)
    assert "at 17:00" in quotation(reason, "cause", EAST)


def test_a_reason_that_the_first_release_stored_as_words_reads_as_before():
    stored = {"kind": "requeued", "figures": {"node": "n1", "cause": "node n1 went down"}}
    reason = msgspec.convert(stored, Reason)
    assert sentence(reason) == "Requeued from n1: node n1 went down"
    assert quotation(reason, "cause") == "node n1 went down"


def test_a_reason_that_is_nested_without_end_is_not_decoded():
    sent = {"kind": "silent"}
    for _ in range(MAX_NESTING):
        sent = {"kind": "requeued", "quoted": {"cause": sent}}
    with pytest.raises(msgspec.ValidationError, match="nested"):
        msgspec.msgpack.decode(msgspec.msgpack.encode(sent), type=Reason)
