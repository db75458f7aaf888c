import gzip
import json
import sys

import pytest

from torsion.admin import cli

# Two jobs that each fill the machine for 100 s, arriving 20 s apart.
TRACE = "; MaxProcs: 4\n" + "".join(
    f"{n} {at} -1 100 4 -1 -1 4 100 -1 1 {n} 1 -1 -1 -1 -1 -1\n" for n, at in ((1, 0), (2, 20))
)


@pytest.fixture
def simulate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trace.swf").write_text(TRACE, encoding="utf-8-sig")
    (tmp_path / "trace.swf.gz").write_bytes(gzip.compress(TRACE.encode()))
    (tmp_path / "torn.gz").write_bytes(gzip.compress(TRACE.encode())[:-9])
    (tmp_path / "nodes").write_text("c[1-4] np=2\n")
    (tmp_path / "policy").write_text("create queue batch\nset queue batch max_running = 1\n")
    (tmp_path / "empty").touch()

    def run(*argv):
        monkeypatch.setattr(sys, "argv", ["torsion", "simulate", *argv])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return run


def test_the_figures_are_those_worked_out_by_hand(simulate):
    assert json.loads(simulate("trace.swf.gz", "--json")[1]) == {
        "nodes": 1,
        "slots": 4,
        "jobs": 2,
        "never_started": 0,
        "utilisation": 1.0,
        "mean_wait": 40,
        "median_wait": 0,
        "p95_wait": 80,
        "longest_wait": 80,
        "mean_bounded_slowdown": 1.4,
    }
    assert simulate("trace.swf")[1].splitlines()[-2].split() == ["Longest", "wait", "00:01:20"]


@pytest.mark.parametrize(
    ("options", "slots", "wait"),
    [
        ("--add-nodes 2 --np 2", 8, 0),
        ("--nodes 3 --np 2", 6, 80),
        ("--nodes-file nodes", 8, 0),
        ("--nodes-file nodes --policy policy", 8, 80),
        ("--load 400", 4, 50),
    ],
)
def test_another_machine_policy_or_load_changes_the_waits(simulate, options, slots, wait):
    figures = json.loads(simulate("trace.swf", "--json", *options.split())[1])
    assert (figures["slots"], figures["longest_wait"]) == (slots, wait)


def test_jobs_that_never_start_are_counted_with_the_cause(simulate):
    status, _, complaint = simulate("trace.swf", "-c", "set server max_user_slots = 3")
    assert status == 1
    assert "never started: max_user_slots (server) allows user user1 3 slots" in complaint


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["missing"], "missing: No such file"),
        (["empty"], "there is no finished job in empty"),
        (["torn.gz"], "torn.gz is not a whole gzip file"),
        (["nodes"], "nodes:1: 'c[1-4] np=2' is neither"),
        (["trace.swf", "-c", "set server backfil_depth = 1"], "did you mean backfill_depth?"),
        (["trace.swf", "-c", "set server backfill_depth = many"], "backfill_depth=many"),
        (["trace.swf", "--add-nodes", "2"], "give its slots with --np"),
        (["trace.swf", "--nodes", "0"], "'0': write a whole number, 1 or more"),
    ],
)
def test_a_mistake_is_named_and_no_figures_are_printed(simulate, argv, message):
    status, out, complaint = simulate(*argv)
    assert (status in (1, 2), out) == (True, "")
    assert message in complaint


# A job of queue 1 fills the machine for 1000 s. One of queue 2 comes after 100 s, and needs 50 s.
LENT = "; MaxProcs: 4\n" + "".join(
    f"{n} {at} -1 {runs} 4 -1 -1 4 {runs} -1 1 {n} 1 -1 {n} -1 -1 -1\n"
    for n, at, runs in ((1, 0, 1000), (2, 100, 50))
)


@pytest.mark.parametrize(
    ("victims", "expected"),
    [
        ("preempt_grace_time = 10", {"longest_wait": 160, "lost_slot_hours": 440 / 3600}),
        ("preempt_mode = suspend", {"longest_wait": 50, "utilisation": 1, "lost_slot_hours": 0}),
        ("preempt_mode = cancel", {"jobs": 1, "never_started": 0, "preempted": {"cancel": 1}}),
        ("preempt_min_run_time = 500, kill_delay = 0", {"longest_wait": 550, "median_wait": 400}),
    ],
)
def test_preemption_is_replayed(simulate, tmp_path, victims, expected):
    (tmp_path / "lent.swf").write_text(LENT)
    policy = "-c", "set queue q2 preempts = q1", "-c", f"set queue q1 {victims}"
    figures = json.loads(simulate("lent.swf", *policy, "--json")[1])
    assert {name: figures[name] for name in expected} == expected


def test_a_standing_reservation_is_replayed(simulate):
    reservation = "create reservation class nodes = ALL, time_zone = UTC, start_time = 00:03"
    figures = json.loads(simulate("trace.swf", "-c", f"{reservation}, duration = 60", "--json")[1])
    assert figures["longest_wait"] == 240 - 20

    _, out, err = simulate(
        "trace.swf", "-c", f"{reservation}, duration = 23:59:00".replace("00:03", "00:00")
    )
    assert not out
    assert "recurs after at most 00:01:00" in err
