import csv
import gzip
import io
import json
import os
import subprocess

import pytest

from tests.support.cluster import TORSION, open_folder

MARCH_2 = 1772409600  # 2026-03-02 00:00 UTC
HOUR = 3600


def ended(job, who, wait, hours, rest, day=0, status=0):
    start = MARCH_2 + day * 24 * HOUR + 6 * HOUR
    return (
        f"03/02/2026 12:00:00;E;{job}.head;{who} ctime={start - wait - 999} "
        f"qtime={start - wait - 999} etime={start - wait} start={start} {rest} "
        f"end={start + hours * HOUR} Exit_status={status} resources_used.walltime={hours}:00:00\n"
    )


ANN, BO = "user=ann group=bio", "user=bo group=bio"
RECORDS = [
    "03/02/2026 05:00:00;Q;1.head;queue=batch\n",
    # 8 slot-hours, 6 CPU-hours, 2 of 8 gb for 2 hours.
    ended(1, f"{ANN} account=g1 queue=batch", 60, 2, "exec_host=n1/0-3 Resource_List.mem=8gb "
          "resources_used.cput=06:00:00 resources_used.mem=2097152kb"),
    # 2 slot-hours, 2 GPU-hours, 1 CPU-hour, 3 of 4 gb for 1 hour.
    ended("2[1]", f"{ANN} jobname=two words queue=gpu", 300, 1, "exec_host=n1/0+n2/0 "
          "exec_gpus=n1-gpu/0+n2-gpu/1 Resource_List.pmem=2gb resources_used.cput=3600 "
          "resources_used.mem=3gb", status=271),
    # 6 slot-hours, 1.5 CPU-hours, and no request for memory. It ends on April 1.
    ended(3, f"{BO} account=g1 queue=batch", 1200, 6, "total_execution_slots=1 exec_host=n2/5 "
          "resources_used.cput=01:30:00 resources_used.mem=9gb", day=30),
]  # fmt: skip
# Jobs, failed, slot-hours, share, GPU-hours, CPU-hours, CPU and memory efficiency, and waits.
ANNS = [2, 1, 10, 62.5, 2, 7, 70, 35, 180, 180, 300]  # memory: (2*2 + 3*1) / (8*2 + 4*1)
BOS = [1, 0, 6, 37.5, 0, 1.5, 25, None, 1200, 1200, 1200]
ALL = [3, 1, 16, 100, 2, 8.5, 53.1, 35, 520, 300, 1200]
FIRST_AND_THIRD = [2, 0, 14, 87.5, 0, 7.5, 53.6, 25, 630, 630, 1200]
SECOND = [1, 1, 2, 12.5, 2, 1, 50, 75, 300, 300, 300]


def report(*args, user=None, **env):
    argv, env = [*TORSION, "report", *map(str, args)], os.environ | {"TZ": "UTC"} | env
    return subprocess.run(argv, capture_output=True, text=True, env=env, user=user, cwd="/")


def figures(*args):
    done = report("--json", *args)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    by = {
        kind: {row.pop("name"): list(row.values()) for row in rows}
        for kind, rows in found["by"].items()
    }
    return by | {"total": list(found["total"].values())}


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "20260302").write_text("".join(RECORDS))
    return path


def test_the_figures_are_those_worked_out_by_hand(log):
    assert figures(log) == {
        "user": {"ann": ANNS, "bo": BOS},
        "group": {"bio": ALL},
        "account": {"g1": FIRST_AND_THIRD, "": SECOND},
        "queue": {"batch": FIRST_AND_THIRD, "gpu": SECOND},
        "total": ALL,
    }


def test_the_table_shows_the_same_with_the_heaviest_user_first(log):
    lines = [" ".join(line.split()) for line in report(log, "--by", "Users").stdout.splitlines()]
    assert lines[3:] == [
        "ann 2 1 10.00 62.5% 2.00 7.00 70.0% 35.0% 00:03:00 00:03:00 00:05:00",
        "bo 1 0 6.00 37.5% 0.00 1.50 25.0% - 00:20:00 00:20:00 00:20:00",
        "",
        "Total 3 1 16.00 100.0% 2.00 8.50 53.1% 35.0% 00:08:40 00:05:00 00:20:00",
    ]


def test_a_job_counts_in_the_period_in_which_it_ended(log):
    assert list(figures(log, "--month", "2026-03")["user"]) == ["ann"]
    assert list(figures(log, "--from", "2026-04-01", "--to", "2026-04-01")["user"]) == ["bo"]
    assert report(log, "--to", "2026-03-01").stdout.startswith("There are no jobs")


def test_the_title_names_the_filters(log):
    assert report(log, "--user", "Anne").stdout == "There are no finished jobs for user Anne.\n"
    assert report(log, "--user", "ann", "--queue", "gpu").stdout.startswith(
        "Finished jobs for user ann and queue gpu\n"
    )


def test_one_users_share_is_still_of_the_whole_cluster(log):
    assert figures(log, "--user", "bo", "--by", "queue") == {"queue": {"batch": BOS}, "total": BOS}


def test_a_folder_is_read_however_its_files_were_saved_and_no_run_counts_twice(tmp_path):
    (tmp_path / "20260302").write_text("\ufeff" + "\n".join(RECORDS[:3]), newline="\r\n")
    (tmp_path / "20260401.gz").write_bytes(gzip.compress("".join(RECORDS[2:]).encode()))
    (tmp_path / "notes.txt").write_text("not a log\n")
    assert figures(tmp_path)["total"] == ALL


def test_pbs_pros_records_are_understood(log):
    rest = "exec_host=n1/0*4+n2/0*4 Resource_List.select=2:ncpus=4:mem=2gb resources_used.mem=1gb"
    log.write_text("".join(ended(job, f"{ANN} queue=q", 0, 1, rest) for job in ("5[0]", "5[]")))
    assert figures(log)["total"] == [1, 0, 8, 100, 0, 0, None, 25, 0, 0, 0]


def test_lines_that_are_left_out_are_named(log):
    damaged = ["03/02/2026 12:0\n", RECORDS[1].replace("06:00:00", "6h")]
    log.write_text("".join(RECORDS + damaged))
    done = report(log, "--json")
    assert json.loads(done.stdout)["total"]["jobs"] == 3
    assert f"resources_used.cput cannot be read (first at {log}:6)" in done.stderr
    assert f"not that of a record (first at {log}:5)" in done.stderr


def test_users_text_is_no_formula_and_drives_no_terminal(log):
    accounts = ["=1+1", "@SUM(A1)", "-2", "+3", "a,b", "x\x1b[2J"]
    lines = (ended(n, f"{ANN} account={a}", 0, 1, "exec_host=n1/0") for n, a in enumerate(accounts))
    log.write_text("".join(lines))
    rows = csv.DictReader(io.StringIO(report(log, "--csv", "--by", "account").stdout))
    assert {row["name"]: row["slot_hours"] for row in rows} == dict.fromkeys(
        ["'=1+1", "'@SUM(A1)", "'-2", "'+3", "a,b", "x\\x1b[2J"], "1.0"
    )
    assert "\x1b" not in report(log).stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--from", "01/02/2026"], "is not a day written as YYYY-MM-DD"),
        (["--from", "2026-03-02", "--to", "2026-03-01"], "is after --to"),
        (["--days", "7", "--month", "2026-03"], "give the period in one way"),
        (["--by", "acount"], "did you mean account?"),
        ([__file__], "is not an accounting file"),
    ],
)
def test_a_mistake_is_named(args, message):
    done = report(*args)
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert message in done.stderr


def settings_of(host, home):
    (path := home / "torsion.toml").write_text(
        f'host = "{host}"\nserver_name = "head"\nserver_hosts = ["head"]\nhome = "{home}"\n'
        '[redis]\naddress = "127.0.0.1"\nport = 1\nca_file = ""\n'
    )
    return str(path)


def test_on_another_host_it_says_where_the_files_are(tmp_path):
    done = report(TORSION_CONFIG=settings_of("login", tmp_path))
    assert done.returncode == 1
    assert "server_priv/accounting on head, and this is login" in done.stderr


def test_files_closed_to_the_user_are_not_taken_for_no_jobs():
    with open_folder() as home:
        (home / "server_priv/accounting").mkdir(parents=True)
        (home / "server_priv").chmod(0)
        user = "nobody" if os.geteuid() == 0 else None
        done = report(user=user, TORSION_CONFIG=settings_of("head", home))
        (home / "server_priv").chmod(0o700)
    assert done.returncode == 1
    assert "Permission denied; only root and pbs_server may read" in done.stderr


def test_what_accounts_were_charged_includes_requeued_runs(tmp_path):
    rest = "exec_host=n1/0 start_count={} cost_rate=9 cost={} charged_to=g1"
    finished, requeued = (
        ended(7, f"{ANN} account=g1", 0, 1, rest.format(attempt, cost))
        for attempt, cost in ((2, 9 * HOUR), (1, HOUR // 2))
    )
    (path := tmp_path / "20260302").write_text(requeued.replace(";E;", ";R;") + finished)
    jobs, _, slot_hours, *_, charged = figures(path)["account"]["g1"]
    assert (jobs, slot_hours, charged) == (1, 1, 9.5)
    assert report(path).stdout.splitlines()[-1].endswith(" 9.50")
