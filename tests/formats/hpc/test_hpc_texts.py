from datetime import UTC, datetime, timedelta, timezone

import pytest

from torsion.formats.hpc import values
from torsion.formats.hpc.layouts import labelled
from torsion.formats.hpc.progress import progress_line
from torsion.protocol.client.task_views import JobKind, JobView, MemberCounts, Phase


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (values.parse_runtime, "90", 5400),
        (values.parse_runtime, "10:30", 37800),
        (values.parse_runtime, " 1:00:05", 86700),
        (values.parse_runtime, "INFINITE", 0),
        (values.parse_counts, "4", (4, 4)),
        (values.parse_counts, "2 – 8", (2, 8)),
        (values.parse_counts, "*", (0, 0)),
        (values.parse_counts, "2-*", (2, 0)),
        (values.parse_priority, "normal", 0),
        (values.parse_priority, "Highest", 1000),
        (values.parse_priority, "Normal+100", 50),
        (values.parse_priority, "0", -1000),
        (values.parse_states, "failed, Cancelled", (Phase.FAILED, Phase.CANCELED)),
        (values.parse_states, "Queued,Submitted", (Phase.QUEUED,)),
        (values.parse_states, "ALL", ()),
        (values.parse_variables, "A=1=2; B=;", {"A": "1=2", "B": ""}),
    ],
)
def test_values_mean_what_they_do_on_windows(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text", "advice"),
    [
        (values.parse_runtime, "1:2:3:4", "MINUTES"),
        (values.parse_runtime, "0", "Infinite"),
        (values.parse_counts, "0", "from 1 up"),
        (values.parse_counts, "8-2", "write 2-8"),
        (values.parse_priority, "Highest+1", "0 to 4000"),
        (values.parse_priority, "urgent", "AboveNormal"),
        (values.parse_states, "done", "Finished"),
        (values.parse_variables, "PATH=/a;/b", "'/b' is not NAME=value"),
    ],
)
def test_a_bad_value_comes_with_the_way_out(parse, text, advice):
    with pytest.raises(ValueError, match=advice):
        parse(text)


def test_a_priority_reads_back_as_it_was_written():
    for text in (*values.PRIORITIES, "Normal+100", "Lowest+998"):
        assert values.format_priority(values.parse_priority(text)) == text


def test_a_time_is_in_the_callers_zone_unless_it_names_one():
    east, eight = timezone(timedelta(hours=2)), datetime(2030, 12, 24, 8, tzinfo=UTC).timestamp()
    assert values.parse_moment("2030-12-24 10:00", east) == eight
    assert values.parse_moment("2030-12-24T08:00Z", east) == eight
    with pytest.raises(ValueError, match="year first"):
        values.parse_moment("01/02/2030", east)


def test_output_can_neither_forge_a_field_nor_drive_the_terminal():
    text = labelled([("Task Name", "a\nb"), ("Output", b"1\t2\r\nState : Finished\x1b[2J\n")])
    assert text.splitlines() == [
        "Task Name                        : a\\nb",
        "Output                           : 1\t2",
        "                                   State : Finished\\x1b[2J",
    ]


def test_the_progress_bar_fits_the_terminal():
    counts = MemberCounts(queued=3, running=2, finished=4, failed=1)
    job = JobView(33, JobKind.TASKS, "", "", "", Phase.RUNNING, counts, 1, 0, started_at=100)
    line = "Job 33 [##########..........] 50% 00:01:05 4 finished, 1 failed, 2 running, 3 queued"
    assert progress_line(job, 165, 100) == line
    assert progress_line(job, 165, 33) == line[:33]
