from datetime import datetime

import pytest

from torsion.model.sharing.periods import Period, normal_period, normal_start


@pytest.mark.parametrize(
    ("length", "start", "now", "began", "ends"),
    [
        ("day", "", "2027-03-10T23:59", "2027-03-10", "2027-03-11"),
        ("Weekly", "", "2027-03-10", "2027-03-08", "2027-03-15"),
        ("monthly", "", "2027-03-01", "2027-03-01", "2027-04-01"),
        ("monthly", "2027-01-31", "2027-03-30", "2027-02-28", "2027-03-31"),
        ("quarterly", "", "2027-12-31", "2027-10-01", "2028-01-01"),
        ("yearly", "2026-10-01", "2027-09-30", "2026-10-01", "2027-10-01"),
        ("yearly", "2030-10-01 12:00", "2027-10-01", "2026-10-01T12:00", "2027-10-01T12:00"),
        ("36:00:00", "2027-01-01", "2027-01-03", "2027-01-02T12:00", "2027-01-04"),
    ],
)
def test_a_period_follows_the_calendar_from_its_start(length, start, now, began, ends):
    period = Period(normal_period(length), start and normal_start(start))
    now, *expected = (datetime.fromisoformat(each).timestamp() for each in (now, began, ends))
    assert list(period.around(now)) == expected


def test_a_start_with_no_length_renews_once():
    start = datetime(2027, 5, 1).timestamp()
    assert Period(start="2027-05-01").around(start - 1) == (0, start)
    assert Period(start="2027-05-01").around(start) == (start, float("inf"))
