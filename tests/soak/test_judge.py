"""Each of the judge's checks passes a sound campaign, and fails one with its kind of damage."""

import pytest

from tests.soak.evidence import (
    FORGETS,
    INTERRUPTS,
    KILLS,
    Aftermath,
    Evidence,
    Fault,
    Listed,
    Memory,
    Run,
    Submission,
    parse_runs,
)
from tests.soak.faults import without_children
from tests.soak.inspection import members_in_series, syncs_of
from tests.soak.judge import LOST, Judge
from tests.support.series import Site

ONCE, AGAIN = "1.head", "2.head"  # with -r n and -r y; their scripts exit with 7 and 14
MEGABYTE = 1 << 20


def record(kind, job_id, text=""):
    return f"12/26/2026 10:00:00;{kind};{job_id};{text}"


def records(job_id, status):
    return [
        record("Q", job_id, "queue=batch"),
        record("S", job_id, "start_count=1 "),
        record("E", job_id, f"start_count=1 Exit_status={status} "),
    ]


def sound():
    return Evidence(
        [Submission(1, 90, 91, ONCE, rerunnable=False), Submission(2, 90, 91, AGAIN)],
        [Fault("kill pbs_mom", "node1", 99, 100, 101)],
        [Run(1, 0, ONCE, ["node1"], 100, 101), Run(2, 0, AGAIN, ["node1"], 100, 101)],
        [Memory("node1", "pbs_mom", 5, jobs, 30 * MEGABYTE) for jobs in range(6)],
        Aftermath(
            jobs={ONCE: Listed("C", 7), AGAIN: Listed("C", 14)},
            accounting={head: records(ONCE, 7) + records(AGAIN, 14) for head in ("head", "head2")},
            filled_every_slot=True,
            synced={"head": [10.2], "head2": [10.4], "head3": [11.0]},
            acknowledged=10.5,
        ),
    )


def broken(evidence):
    return [promise for promise, breaches in Judge(evidence).verdicts().items() if breaches]


def end_as(evidence, status, comment=""):
    evidence.aftermath.jobs[ONCE] = Listed("C", status, comment)
    for lines in evidence.aftermath.accounting.values():
        lines[:3] = records(ONCE, status)


def leak(evidence):
    for sample in evidence.memory:
        sample.used += 3 * MEGABYTE * sample.jobs


DAMAGE = {
    "no acknowledged job is lost": [
        lambda e: e.submissions.clear(),
        lambda e: setattr(e.aftermath.jobs[ONCE], "state", "Q"),
        lambda e: e.aftermath.jobs.pop(ONCE),
    ],
    "a submission makes one job, and no number is given twice": [
        lambda e: e.runs.append(Run(2, 1, "3.head", ["node1"], 100, 101)),
        lambda e: e.runs.append(Run(3, 0, AGAIN, ["node1"], 100, 101)),
    ],
    "a job with -r n starts at most once": [
        lambda e: e.runs.append(Run(1, 0, ONCE, ["node2"], 200, 201))
    ],
    "only a fault of its node makes a job start again": [
        lambda e: e.runs.append(Run(2, 0, AGAIN, ["node2"], 200, 201))
    ],
    "a job deleted while it waits never starts": [
        lambda e: setattr(e.submissions[0], "held", True)
    ],
    "no exit status is lost": [
        lambda e: end_as(e, 0),
        lambda e: end_as(e, 271),
        lambda e: end_as(e, LOST, "Job was lost on node1: its node restarted"),
        lambda e: e.runs.pop(),
    ],
    "accounting is whole on every head": [
        lambda e: e.aftermath.accounting.clear(),
        *(lambda e, line=line: e.aftermath.accounting["head2"].pop(line) for line in range(3)),
        *(
            lambda e, line=line: e.aftermath.accounting["head"].append(line)
            for line in records(ONCE, 7)
        ),
        lambda e: e.aftermath.accounting["head"].append("12/26/2026 10:0\0\0"),
        lambda e: e.aftermath.accounting.update(head=records(ONCE, 0) + records(AGAIN, 14)),
    ],
    "no slot is leaked": [
        lambda e: e.aftermath.busy_nodes.append("node1"),
        lambda e: setattr(e.aftermath, "filled_every_slot", False),
    ],
    "no process, cgroup or file is left behind": [lambda e: e.aftermath.remains.append("sleep")],
    "every host comes back by itself": [lambda e: setattr(e.faults[0], "trouble", "down")],
    "no daemon logs a traceback": [lambda e: e.aftermath.tracebacks.append("Traceback")],
    "the harness itself does not fail": [lambda e: e.aftermath.failures.append("Traceback")],
    "memory is flat": [leak, lambda e: e.memory.clear()],
    "a job is synced before its id is printed": [
        lambda e: e.aftermath.synced.update(head2=[]),
        lambda e: e.aftermath.synced.clear(),
        lambda e: setattr(e.aftermath, "acknowledged", 10.1),
    ],
}


def test_a_sound_campaign_passes_and_every_check_is_tried_here():
    assert Judge(sound()).verdicts() == {promise: [] for promise in DAMAGE}


@pytest.mark.parametrize(
    ("promise", "damage"), [(promise, each) for promise in DAMAGE for each in DAMAGE[promise]]
)
def test_damage_breaks_its_promise(promise, damage):
    damage(evidence := sound())

    assert promise in broken(evidence)


HEAD_AWAY = Fault("power cut", "head", 100, 110, 115)


@pytest.mark.parametrize(
    ("faults", "excused"),
    [
        ([Fault("power cut", "node1", 102, 105, 108, KILLS)], True),
        ([Fault("power cut", "node2", 102, 105, 108, KILLS)], False),
        ([Fault("power cut", "node1", 80, 85, 88, KILLS)], False),
        ([Fault("full disk", "node1", 100, 105, 108)], False),
        ([Fault("kill supervisor", "node1", 100.5, 101, 101, KILLS, victim=9)], False),
        # A thawed node goes on with a start that it had begun, but begins none that it finds.
        ([Fault("freeze", "node1", 92, 99, 99, FORGETS)], True),
        ([Fault("freeze", "node1", 80, 99, 99, FORGETS)], False),
        # By then the end is on the node's disk, so only a wipe can take it,
        ([HEAD_AWAY, Fault("power cut", "node1", 112, 115, 118, KILLS)], False),
        ([HEAD_AWAY, Fault("wiped spool", "node1", 112, 115, 118, FORGETS)], True),
        # and only while the server has yet to hear of it.
        ([Fault("wiped spool", "node1", 112, 115, 118, FORGETS)], False),
    ],
)
def test_a_fault_excuses_only_what_it_must_cost(faults, excused):
    lost, rerun = sound(), sound()
    lost.faults = rerun.faults = faults
    end_as(lost, LOST, "Job was lost on node1: its node restarted")
    rerun.runs.append(Run(2, 0, AGAIN, ["node2"], 200, 201))

    assert (not broken(lost), not broken(rerun)) == (excused, excused)


@pytest.mark.parametrize(
    ("moment", "why", "excused"),
    [(100, "its pbs_worker", True), (103, "its pbs_worker", False), (100, "its node", False)],
)
def test_a_killed_worker_excuses_only_a_start(moment, why, excused):
    evidence = sound()
    evidence.runs[0].ended = 110
    evidence.faults.append(Fault("kill worker", "node1", moment, moment, moment, INTERRUPTS))
    end_as(evidence, LOST, f"Job was lost on node1: {why}")

    assert (not broken(evidence)) == excused


def test_a_lost_job_must_name_the_node():
    evidence = sound()
    evidence.faults.append(Fault("kill supervisor", "node1", 100.5, 101, 101, KILLS, victim=1))

    end_as(evidence, LOST, "Job was lost on node1: its supervisor there was killed")
    assert not broken(evidence)
    end_as(evidence, LOST)
    assert broken(evidence) == ["no exit status is lost"]


def test_two_starts_in_one_instant_are_two_runs():
    start = "start 1 0 1.head 100.00 node1\n"

    assert len(parse_runs(start + start + "end 1 0 1.head 100.00 node1 101.00\n")) == 2


def test_only_a_sync_of_the_file_that_was_given_the_job_counts():
    trace = (
        "1.0 fdatasync(7) = 0 <0.2>\n"
        '2.0 write(7, "HSET traced", 11) = 11 <0.0>\n'
        "3.0 fdatasync(8) = 0 <0.2>\n"
        "4.0 fdatasync(7) = -1 EIO <0.2>\n"
        "5.0 fdatasync(7) = 0 (DELAYED) <0.5>\n"
    )

    assert syncs_of("traced", trace) == [5.5]


def test_only_growth_after_the_last_change_of_rate_is_a_leak():
    evidence = sound()
    sizes = [30] * 6 + [35] * 2 + [40] * 4
    evidence.memory = [
        Memory("head", "pbs_server", 5, jobs, size * MEGABYTE, settling=size == 35)
        for jobs, size in enumerate(sizes)
    ]
    assert broken(evidence) == []
    evidence.memory[-1].used += 6 * MEGABYTE
    assert broken(evidence) == ["memory is flat"]


def test_a_fault_spares_a_child_that_still_looks_like_its_parent():
    assert without_children(["10", "11", "12"], {"9": "1", "10": "9", "11": "10"}) == ["10"]


def test_a_standby_that_takes_over_has_not_leaked():
    evidence = sound()
    for sample in evidence.memory[4:]:
        sample.used += 6 * MEGABYTE
    assert broken(evidence) == ["memory is flat"]
    for sample in evidence.memory[4:]:
        sample.leads = True
    assert broken(evidence) == []


@pytest.mark.parametrize(
    ("host", "froze", "thawed", "excused"),
    [("node2", 60, 110, True), ("node3", 60, 110, False), ("node2", 95, 110, False),
     ("node2", 60, 104, False)],
)  # fmt: skip
def test_an_attempt_that_was_given_up_may_begin_only_as_its_node_thaws(
    host, froze, thawed, excused
):
    evidence = sound()
    evidence.runs.append(Run(2, 0, AGAIN, ["node2"], 110, 111))
    evidence.faults.append(
        Fault("freeze past the grace period", host, froze, thawed, thawed + 1, FORGETS)
    )
    assert broken(evidence) == ["only a fault of its node makes a job start again"] * (not excused)


def test_the_members_that_ran_in_series_are_counted_from_the_servers_log():
    site, log = Site(), []
    site.begin()
    site.state.log = lambda *fields: log.append(";".join(fields))
    site.report([2, 3, 4], 5)
    site.report([5, 6], 7)
    assert members_in_series("\n".join(log)) == 5
