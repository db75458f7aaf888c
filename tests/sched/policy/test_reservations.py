"""Reservations that recur, and reservations of a part of a node."""

from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from tests.support.scheduling import EPOCH, GB, Bench, node
from tests.support.server import ROOT, Server, directives
from tests.support.sharing import why
from torsion.formats.maui import reservation_table
from torsion.model.cluster.reservation import Reservation
from torsion.model.cluster.standing_reservations import RESERVATION_ATTRIBUTES, reservation_of
from torsion.protocol.client import requests

HOUR, DAY = 3600, 86400
TUESDAY = datetime(2027, 1, 19, tzinfo=UTC).timestamp()
CLASS = {"days": "tue", "start_time": "14:00", "end_time": "16:00", "users": "stu"}


def standing(**values):
    values = CLASS | {"nodes": "ALL", "time_zone": "UTC"} | values
    return reservation_of("class", values, [node("n1")])


def part(start=EPOCH, **amounts):
    return Reservation("class", ("n1",), start, start + DAY, users=("stu",), **amounts)


def test_a_class_keeps_its_nodes_every_week_and_only_then():
    bench = Bench(node("n1"), standing())
    for week in range(6):
        bench.now = TUESDAY + week * 7 * DAY + 13 * HOUR
        bench.finish(bench.start(walltime=HOUR))
        late = bench.submit(walltime=HOUR + 1)
        assert "would not end before reservation class" in bench.comment(late)
        bench.now += 2 * HOUR
        bench.finish(bench.start(user="stu", walltime=HOUR))
        bench.now += HOUR
        assert bench.schedule() == [late]
        bench.finish(late)


def test_a_job_that_fits_between_no_two_classes_is_told_so_and_holds_nobody_up():
    bench = Bench(node("n1"), standing(), policy={"backfill_depth": 1})
    bench.now = TUESDAY + 17 * HOUR
    assert "recurs after at most 166:00:00" in bench.comment(bench.submit(walltime=7 * DAY))
    assert not bench.cycle().backfill_reservations()


def test_a_job_that_is_bound_to_a_class_waits_for_an_occurrence_that_it_fits():
    bench = Bench(node("n1"), standing())
    bench.now = TUESDAY + 15.5 * HOUR
    job = bench.submit(user="stu", advres="class", walltime=HOUR)
    for _ in range(7):
        assert bench.schedule() == []
        bench.now += DAY
    bench.now -= HOUR
    assert bench.schedule() == [job]


def test_occurrences_follow_the_clock_into_summer_time():
    zone = ZoneInfo("Europe/Paris")
    periods = standing(time_zone=zone.key).periods(datetime(2027, 3, 20, tzinfo=zone).timestamp())
    starts = [start for start, _ in islice(periods, 2)]
    assert [datetime.fromtimestamp(start, zone).hour for start in starts] == [14, 14]
    assert starts[1] - starts[0] == 7 * DAY - HOUR


@pytest.mark.parametrize(
    ("values", "hours"),
    [
        ({"start_time": "22:00", "end_time": "06:00"}, [(22, 30), (190, 198)]),
        ({"days": "tue,wed", "start_time": "00:00", "end_time": "24:00"}, [(0, 48), (168, 216)]),
        ({"first_day": "2027-01-20", "last_day": "2027-01-26"}, [(182, 184)]),
    ],
)
def test_the_periods_are_those_on_a_calendar(values, hours):
    periods = islice(standing(**values).periods(TUESDAY), 2)
    assert [((a - TUESDAY) / HOUR, (b - TUESDAY) / HOUR) for a, b in periods] == hours


def test_others_use_only_the_rest_of_a_node_and_admitted_jobs_use_the_part_first():
    bench = Bench(node("n1", 8), part(slots=4))
    bench.start(user="stu", ncpus=3)
    bench.start(ncpus=4)
    outsider = bench.submit()
    assert bench.schedule() == []
    assert "reservation class" in bench.comment(outsider)
    bench.start(user="stu")


def test_a_part_is_drained_in_time_and_no_more_than_it():
    bench = Bench(node("n1", 8), part(EPOCH + HOUR, slots=4))
    bench.start(ncpus=2, walltime=HOUR)
    bench.start(ncpus=4, walltime=DAY)
    bench.submit(walltime=DAY)
    bench.start(ncpus=2, walltime=HOUR)


def test_gpus_and_memory_can_be_reserved_without_slots():
    bench = Bench(node("n1", 8, 16 * GB, gpus=2), part(gpus=1, memory=8 * GB))
    bench.submit(nodes="1:gpus=2", walltime=60)
    bench.submit(mem="9gb", walltime=60)
    bench.start(nodes="1:ppn=8:gpus=1", mem="8gb", walltime=60)


def test_advres_keeps_jobs_within_the_part():
    bench = Bench(node("n1", 8), part(slots=2))
    too_wide = bench.submit(user="stu", advres="class", ncpus=3)
    bench.submit(user="stu", advres="class", array="1-5")
    assert len(bench.schedule()) == 2
    assert "which reservation class does not have" in bench.comment(too_wide)


@pytest.mark.parametrize(
    ("name", "typed", "normal"),
    [
        ("days", "Thursday, TUE", "tue,thu"),
        ("days", "sat - Mon", "mon,sat,sun"),
        ("start_time", "9:00:00", "09:00"),
        ("nodes", "n[1-2,4], lab", "n[1-2,4],lab"),
    ],
)
def test_values_are_read_as_people_type_them(name, typed, normal):
    assert RESERVATION_ATTRIBUTES[name].normalize(typed) == normal


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("days = t", "is not a day"),
        ("start_time = 840", "put it in quotes"),
        ("time_zone = Paris", "Europe/Paris"),
        ("end_time = 16:00, duration = 60", "both"),
        ("first_day = 2027-02-01, last_day = 2027-01-01", "before"),
        ("mem = 0", "more than 0"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cause(setting, cause):
    request = requests.Configure(directives(f"create reservation class {setting}"))
    assert cause in Server().refused(request, ROOT).detail


def test_a_standing_reservation_follows_the_settings():
    server = Server("n1 np=4 lab\nn2 np=4")
    server.qmgr("create reservation class nodes = lab, days = tue, slots = 2")
    server.qmgr("set node n2 properties = lab")
    assert server.state.reservations["class"].nodes == ("n1", "n2")
    assert "n9" in server.qmgr("set reservation class nodes += n9").warnings[0]
    assert "delete reservation class" in server.refused(requests.Unreserve("class"), ROOT).detail
    server.qmgr("delete reservation class")
    assert not server.state.reservations


def test_a_job_is_not_told_of_a_reservation_on_nodes_that_it_cannot_use():
    server = Server("n1 np=4\nn2 np=4")
    server.qmgr("create reservation lent nodes = n1, slots = 2, users = stu")
    server.qmgr("create reservation broken nodes = n2")
    server.start(server.submit("nodes=n1:ppn=2"))
    assert "reservation lent" in why(server, server.submit("nodes=n1:ppn=3"))


def test_showres_gives_no_start_for_a_reservation_that_has_always_held():
    always = reservation_of("lent", {"nodes": "ALL"}, [node("n1")])
    line = list(reservation_table([always], {"n1": 4}, EPOCH, UTC, nodes=False))[3]
    assert line.split() == ["lent", "User", "-", "-", "INFINITY", "INFINITY", "1/4", "-"]
