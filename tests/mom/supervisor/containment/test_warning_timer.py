"""When a job gets the signal that it asked for with -l signal."""

from math import inf

import pytest

from torsion.model.errors import Refused
from torsion.model.resources.resource_names import normalize
from torsion.mom.supervisor.containment.warning_timer import WarningTimer


def asking(walltime, signal="USR1@300"):
    return {"walltime": str(walltime), "signal": signal}


@pytest.mark.parametrize(
    ("typed", "normal"),
    [("sigusr1@5:00", "USR1@300"), ("15", "TERM@60"), ("HUP@1:00:Script", "HUP@60:script")],
)
def test_the_signal_has_one_spelling(typed, normal):
    assert normalize("signal", typed) == normal


@pytest.mark.parametrize("typed", ["USR3@5", "KILL@5", "USR1@soon", "USR1@", "@5"])
def test_a_signal_that_could_not_be_sent_or_handled_is_refused(typed):
    with pytest.raises(Refused, match="as in USR1@300"):
        normalize("signal", typed)


def test_it_is_sent_once_and_again_only_if_the_walltime_is_raised():
    timer = WarningTimer(asking(1000))
    assert [bool(timer.take(at)) for at in (699, 700, 701)] == [False, True, False]
    timer.set(asking(900), 710)
    assert not timer.take(710)
    timer.set(asking(2000), 720)
    assert [bool(timer.take(at)) for at in (1699, 1700)] == [False, True]


@pytest.mark.parametrize(
    ("resources", "seconds"),
    [(asking(120), 30), (asking(20), 10), (asking(60, "x"), inf), ({"signal": "USR1@5"}, inf)],
)
def test_a_job_is_never_signalled_before_it_could_have_a_handler(resources, seconds):
    assert WarningTimer(resources).seconds_left(0.0) == seconds
