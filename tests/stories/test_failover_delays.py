"""Sentinel does nothing for 30 s after a freeze or a clock step. No failover may wait for it."""

import shutil
import signal
import time

import pytest

from tests.stories.test_failover import no_job_lost_or_repeated
from tests.support import false_clock
from tests.support.cluster import open_folder, until
from tests.support.heads import HEADS, REDIS_SERVER, Heads
from torsion.runtime.files import write_atomically

pytestmark = [pytest.mark.timeout(400), pytest.mark.slow]
IMPATIENT = {"PBS_CLIENTRETRY": "20"}


@pytest.fixture(scope="module")
def shared(redis_server):
    if not (false_clock.is_installed() and shutil.which("gcc")):
        pytest.skip("libfaketime or gcc is not installed")
    with open_folder() as root:
        heads, library = Heads(root, REDIS_SERVER), root / "real_waits.so"
        false_clock.build_library(library)
        for head in HEADS:
            set_clock(heads, head, 0)
            heads.variables[head] = false_clock.variables(library, heads.work / head)
        try:
            heads.found(HEADS)
            yield heads
        finally:
            heads.stop_all()


@pytest.fixture
def heads(shared):
    shared.await_health()
    return shared


def set_clock(heads, head, seconds):
    write_atomically(heads.work / head, b"%+d\n" % seconds)


def await_clock(heads, head, seconds):
    def offset():
        return int((heads.redis(head, "TIME").split() or [0])[0]) - time.time()

    until(lambda: abs(offset() - seconds) < 60)


def fails_over_promptly(heads, primary):
    heads.stop(primary)
    heads.wait(heads.submit("true", env=IMPATIENT), timeout=20)
    heads.start(primary)


@pytest.mark.parametrize("seconds", [7200, -7200])
def test_the_primary_dies_just_after_the_clocks_have_stepped(heads, seconds):
    primary = heads.primary()
    with no_job_lost_or_repeated(heads):
        for head in HEADS:
            set_clock(heads, head, seconds)
        for head in HEADS:
            await_clock(heads, head, seconds)
        fails_over_promptly(heads, primary)
        for head in HEADS:
            set_clock(heads, head, 0)
        await_clock(heads, primary, 0)
        heads.wait(heads.submit("true", env=IMPATIENT), timeout=20)


def test_a_head_thaws_after_a_long_freeze_and_is_needed_at_once(heads):
    """It is frozen until the others have given up its links, and finds its clock an hour on."""
    frozen = heads.primary()
    others = [each for each in HEADS if each != frozen]

    def seconds_down():
        said = heads.redis(others[0], "SENTINEL", "SENTINELS", "torsion", sentinel=True).split("\n")
        return int(said[said.index("s-down-time") + 1]) / 1000 if "s-down-time" in said else 0

    with no_job_lost_or_repeated(heads):
        heads.send(frozen, signal.SIGSTOP)
        set_clock(heads, frozen, 3600)
        until(lambda: seconds_down() > 35, 90)
        primary = next(each for each in others if heads.redis(each, "ROLE").startswith("master"))
        heads.send(frozen, signal.SIGCONT)
        fails_over_promptly(heads, primary)
        set_clock(heads, frozen, 0)


def test_a_sentinel_that_refuses_to_be_tuned_says_so_and_still_fails_over(heads):
    for head in HEADS:
        rights = heads.dir / head / "sentinel.acl"
        rights.write_text(rights.read_text().replace("+@all", "+@all -sentinel|debug"))
        heads.stop(head, "sentinel")
        heads.start(head, "sentinel")
    for head in HEADS:
        log = heads.dir / head / "sentinel.out"
        until(lambda log=log: "SENTINEL DEBUG is refused" in log.read_text())
    heads.await_health()
    with no_job_lost_or_repeated(heads) as served:
        heads.stop(primary := heads.primary())
        served()
        heads.start(primary)
