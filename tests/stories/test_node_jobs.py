"""How a node starts a job, and where its output goes."""

import os
import pwd
import shutil
import signal
import stat
import subprocess

import pytest

from tests.support.cluster import has_ended, until
from tests.support.nodes import (
    configure,
    home,
    is_out,
    output,
    run_job,
    start_job,
    supervisor_of,
    wait_for,
    write_script,
)


def variables(text):
    return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)


def test_a_job_has_torques_variables_and_a_line_for_each_slot(cluster):
    script = "env; echo nodes=$(cat $PBS_NODEFILE) cwd=$PWD; echo script=$0; echo stdin=$(cat)"
    job = run_job(cluster, script, "-l", "nodes=2:ppn=2,walltime=10:00", "-v", "PBS_NP=9,MINE=a b")
    seen = variables(job["out"])
    expected = {
        "PBS_JOBID": job["id"],
        "PBS_JOBNAME": "STDIN",
        "PBS_ENVIRONMENT": "PBS_BATCH",
        "ENVIRONMENT": "BATCH",
        "PBS_NP": "4",
        "PBS_NUM_NODES": "2",
        "PBS_NUM_PPN": "2",
        "PBS_WALLTIME": "600",
        "PBS_QUEUE": "batch",
        "PBS_O_WORKDIR": str(cluster.work),
        "CUDA_VISIBLE_DEVICES": "",
        "MINE": "a b",
        "nodes": f"node1 node1 node2 node2 cwd={pwd.getpwuid(os.getuid()).pw_dir}",
        "script": f"{home(cluster)}/mom_priv/jobs/{job['id']}.SC",
        "stdin": "",
    }
    assert {name: seen.get(name) for name in expected} == expected


def test_pbs_pro_jobs_have_its_variables(cluster):
    script = "echo $PBS_ARRAY_INDEX $PBS_ARRAY_ID $NCPUS $OMP_NUM_THREADS $(cat $PBS_NODEFILE)"
    job_id = cluster.submit(script, "-J", "3-3", "-l", "select=1:ncpus=4:mpiprocs=2:ompthreads=2")
    cluster.wait(job_id)
    said = (cluster.work / f"STDIN.o{job_id.partition('[')[0]}.3").read_text().split()
    assert said[:4] == ["3", job_id, "2", "2"]
    assert len(said[4:]) == 2


@pytest.mark.parametrize("shell", ["bash", "dash", "tcsh"])
def test_every_shell_passes_arguments_honours_a_shebang_and_finds_the_commands(cluster, shell):
    path = shutil.which(shell) or pytest.skip(f"{shell} is not installed")
    script = '#!/bin/sh\nprintf "<%s>" "$@"; command -v pbsdsh; exit 7'
    job = run_job(cluster, script, "-S", path, "-F", "one 'two words'")
    assert job["out"] == f"<one><two words>{cluster.dir}/bin/pbsdsh\n"
    assert job["exit_status"] == "7"


@pytest.mark.parametrize(("shell", "profile"), [("bash", ".profile"), ("tcsh", ".login")])
def test_the_shell_is_a_login_shell(start_cluster, users, shell, profile):
    cluster = start_cluster(nodes=1)
    configure(cluster, "node1", without=("$source_login",))
    path = shutil.which(shell) or pytest.skip(f"{shell} is not installed")
    with open(f"{pwd.getpwnam(users[1]).pw_dir}/{profile}", "w") as file:
        file.write("echo profile\n")
    job = run_job(cluster, "#!/bin/sh\necho script", "-S", path, user=users[1])
    os.unlink(file.name)
    assert job["out"] == "profile\nscript\n"


def test_a_command_runs_with_no_shell(cluster):
    job_id = cluster.run("qsub", "-N", "STDIN", "--", "echo", "$HOME;", "*").stdout.strip()
    cluster.wait(job_id)
    assert output(cluster, job_id) == "$HOME; *\n"


def test_a_script_that_dies_of_a_signal_exits_256_more(cluster):
    assert run_job(cluster, "#!/bin/sh\nkill -SEGV $$")["exit_status"] == "267"


def test_a_job_runs_as_its_owner_and_its_files_are_private(cluster, users):
    account = pwd.getpwnam(users[0])
    job = run_job(cluster, "id -u; id -G; pwd; stat -c %U:%a $0 $TMPDIR", user=users[0])
    private = f"{users[0]}:700"
    expected = [str(account.pw_uid), str(account.pw_gid), account.pw_dir, private, private]
    assert job["out"].split() == expected
    status = (cluster.work / f"STDIN.o{job['id'].partition('.')[0]}").stat()
    assert (status.st_uid, stat.S_IMODE(status.st_mode)) == (account.pw_uid, 0o600)


def test_output_is_opened_with_the_owners_rights_alone(cluster, users):
    guarded = cluster.work / "roots-file"
    guarded.write_text("untouched")
    job = cluster.wait(cluster.submit("echo mine", "-o", guarded, user=users[0]), "H")
    assert f"{guarded}: Permission denied" in job["comment"]
    assert guarded.read_text() == "untouched"


def test_tmpdir_is_removed_whatever_the_job_left_in_it(cluster, users):
    script = "cd $TMPDIR; mkdir -p a/b; touch a/b/c; chmod 0 a/b a .; ln -s /etc link; echo $PWD"
    tmpdir = run_job(cluster, script, user=users[0])["out"].strip()
    assert tmpdir.startswith("/var/tmp/pbs.")
    assert not os.path.lexists(tmpdir)


def test_streams_are_joined_and_variables_in_paths_are_expanded(cluster):
    job_id = cluster.submit("echo a; echo b >&2; echo c", "-j", "oe", "-o", "log.$PBS_JOBID")
    cluster.wait(job_id)
    assert (cluster.work / f"log.{job_id}").read_text() == "a\nb\nc\n"
    assert not (cluster.work / f"STDIN.e{job_id.partition('.')[0]}").exists()


def test_kept_output_goes_to_the_home_directory(cluster, users):
    job = run_job(cluster, "echo kept; echo sent >&2", "-k", "o", user=users[0])
    kept = f"{pwd.getpwnam(users[0]).pw_dir}/STDIN.o{job['id'].partition('.')[0]}"
    with open(kept) as file:
        assert (file.read(), job["out"], job["err"]) == ("kept\n", "", "sent\n")


def test_an_output_path_that_no_node_can_open_holds_the_job_and_costs_no_node(cluster):
    (cluster.work / "plain").touch()
    job_id = cluster.submit("echo late", "-r", "n", "-o", "plain/out")
    assert "plain/out: Not a directory" in cluster.wait(job_id, "H")["comment"]
    assert not is_out(cluster, "node1")
    assert not is_out(cluster, "node2")


def test_nodes_that_share_a_temporary_directory_each_get_their_own(start_cluster):
    cluster = start_cluster(nodes=3)
    script = "pbsdsh -u sh -c 'touch $TMPDIR/mine && echo $TMPDIR'"
    for job_id in [cluster.submit(script, "-l", "nodes=3:ppn=4") for _ in range(10)]:
        job = cluster.wait(job_id)
        assert (job["exit_status"], job["start_count"]) == ("0", "1")
        directories = set(output(cluster, job_id).split())
        assert len(directories) == 3
        assert not any(map(os.path.lexists, directories))


def test_a_start_that_hangs_stalls_no_other_job_and_can_be_deleted(cluster):
    os.mkfifo(cluster.work / "nobody-reads")
    stuck = cluster.submit("true", "-o", "nobody-reads", "-l", "nodes=node1")
    cluster.wait(stuck, "R")
    assert run_job(cluster, "echo fine", "-l", "nodes=node1")["out"] == "fine\n"
    cluster.run("qdel", stuck)
    cluster.wait(stuck, timeout=20)


def test_a_rerun_gets_a_file_that_the_first_attempt_cannot_write_to(cluster):
    job_id = start_job(cluster, f"echo $TORSION_RUN; {wait_for(cluster.work / 'rerun-done')}")
    with (cluster.work / f"STDIN.o{job_id.partition('.')[0]}").open("a") as first_attempts:
        cluster.run("qrerun", job_id)
        until(lambda: output(cluster, job_id).endswith(".2\n"))
        first_attempts.write("late\n")
    (cluster.work / "rerun-done").touch()
    cluster.wait(job_id)
    assert len(output(cluster, job_id).splitlines()) == 1


def test_files_are_staged_in_and_out(cluster):
    work, scratch = cluster.work, cluster.work / "scratch"
    scratch.mkdir()
    (work / "input").write_text("data\n")
    staging = f"stagein={scratch}/in@localhost:{work}/input"
    staging += f",stageout={scratch}/out.$PBS_JOBID@localhost:{work}/result"
    run_job(cluster, f"cd {scratch}; tr a-z A-Z <in >out.$PBS_JOBID", "-W", staging)
    assert (work / "result").read_text() == "DATA\n"
    assert not list(scratch.iterdir())


def test_staging_a_shared_file_onto_itself_does_not_remove_it(cluster):
    shared = cluster.work / "precious"
    shared.write_text("data")
    entry = f"{shared}@localhost:{shared}"
    assert run_job(cluster, "true", "-W", f"stagein={entry},stageout={entry}")["exit_status"] == "0"
    assert shared.read_text() == "data"


def test_qmsg_qsig_and_qpeek_reach_a_running_job(cluster):
    script = "#!/bin/sh\ntrap 'echo last; exit 0' USR1; seq 20; while :; do sleep 0.05; done"
    job_id = start_job(cluster, script)
    cluster.run("qmsg", "a note", job_id)
    until(lambda: cluster.run("qpeek", "-e", job_id).stdout == "a note\n")
    assert cluster.run("qpeek", "-t", job_id).stdout.split() == [str(n) for n in range(11, 21)]
    with subprocess.Popen(["qpeek", "-f", job_id], env=cluster.env, stdout=subprocess.PIPE) as peek:
        assert peek.stdout.readline() == b"1\n"
        cluster.run("qsig", "-s", "USR1", job_id)
        assert peek.stdout.read().endswith(b"19\n20\nlast\n")
    assert peek.returncode == 0


def test_qpeek_follows_a_job_through_a_restart_of_pbs_mom_and_a_rerun(cluster):
    script = f"echo $TORSION_RUN; {wait_for(cluster.work / 'followed')}"
    job_id = start_job(cluster, script, "-l", "nodes=node1")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(["qpeek", "-f", job_id], env=cluster.env, **pipes) as peek:
        assert peek.stdout.readline().endswith(".1\n")
        cluster.kill("pbs_mom@node1", signal.SIGTERM)
        assert "node1 is down" in peek.stderr.readline()
        cluster.up()
        cluster.run("qrerun", job_id)
        assert peek.stdout.readline().endswith(".2\n")
        (cluster.work / "followed").touch()
        assert "was run again" in peek.stderr.read()
    assert peek.returncode == 0


def test_qpeek_shows_a_long_output_and_returns_while_the_job_writes_on(cluster):
    job_id = cluster.submit("seq 50000; while echo more; do sleep 0.001; done")
    until(lambda: "more" in output(cluster, job_id))
    lines = cluster.run("qpeek", job_id).stdout.splitlines()
    cluster.run("qdel", job_id)
    assert lines[:50001] == [*map(str, range(1, 50001)), "more"]


def test_qpeek_is_refused_for_another_users_job(cluster, users):
    job_id = start_job(cluster, "echo secret; sleep 600", user=users[0])
    refused = cluster.run("qpeek", job_id, user=users[1], check=False)
    cluster.run("qdel", job_id)
    assert refused.returncode != 0
    assert "secret" not in refused.stdout


def test_spooled_output_is_copied_back_with_retries_or_kept(start_cluster):
    cluster = start_cluster(nodes=1)
    tried = cluster.work / "tried"
    flaky = (
        f'[ -e {tried} ] || {{ touch {tried}; echo lost connection; exit 1; }}; cp "$1" "${{2#*:}}"'
    )
    copier = write_script(cluster.work / "copier", flaky)
    configure(cluster, "node1", f"$rcpcmd {copier}", without=("$usecp",))
    job_id = cluster.submit(f"echo hello; {wait_for(cluster.work / 'go')}")
    until(lambda: cluster.run("qpeek", job_id, check=False).stdout == "hello\n")
    assert output(cluster, job_id) == ""
    (cluster.work / "go").touch()
    assert cluster.wait(job_id)["exit_status"] == "0"
    assert output(cluster, job_id) == "hello\n"

    job = run_job(cluster, "echo precious", "-o", "localhost:/no/such/folder/out")
    kept = home(cluster) / f"undelivered/{job['id']}.OU"
    assert kept.read_text() == "precious\n"
    assert str(kept) in job["comment"]
    assert not list((home(cluster) / "spool").iterdir())


def test_an_attempt_that_was_given_up_never_replaces_the_next_ones_output(start_cluster):
    cluster = start_cluster()
    copier = write_script(cluster.work / "copier", 'cp "$1" "${2#*:}"')
    configure(cluster, "node1", f"$rcpcmd {copier}", without=("$usecp",))
    cluster.qmgr("set server node_grace_period = 1")
    cluster.run("pbsnodes", "-o", "node2")
    job_id = cluster.submit(f"echo $HOSTNAME; {wait_for(cluster.work / 'go')}")
    until(lambda: cluster.run("qpeek", job_id, check=False).stdout == "node1\n")
    cluster.run("pbsnodes", "-c", "node2")
    cluster.kill("pbs_mom@node1", signal.SIGTERM)
    until(lambda: output(cluster, job_id) == "node2\n")
    (cluster.work / "go").touch()
    cluster.wait(job_id)
    cluster.up()
    kept = home(cluster) / f"undelivered/{job_id}.OU"
    until(kept.exists)
    assert (kept.read_text(), output(cluster, job_id)) == ("node1\n", "node2\n")


@pytest.mark.slow
def test_a_thawed_node_does_not_start_a_job_that_has_run_elsewhere(start_cluster):
    cluster = start_cluster()
    cluster.qmgr("set server node_grace_period = 1")
    cluster.run("pbsnodes", "-o", "node2")
    cluster.kill("pbs_mom@node1", signal.SIGSTOP)
    try:
        job_id = cluster.submit(f"echo $HOSTNAME >> {cluster.work}/starts")
        until(lambda: "exec_host = node1" in cluster.run("qstat", "-f", job_id).stdout)
        cluster.run("pbsnodes", "-c", "node2")
        until((cluster.work / "starts").exists)
    finally:
        cluster.kill("pbs_mom@node1", signal.SIGCONT)
    later = cluster.submit("true", "-l", "nodes=node1")
    cluster.wait(later)

    log = "".join(path.read_text() for path in (home(cluster) / "mom_logs").iterdir())
    assert f";{later};" in log
    assert f";{job_id};" not in log
    assert (cluster.work / "starts").read_text() == "node2\n"


def test_a_supervisor_that_takes_another_job_carries_nothing_over(start_cluster, users):
    cluster = start_cluster(nodes=1, np=1)
    script = "echo $PPID $(id -un) ${MINE:-none} $(ls /proc/self/fd) $(ls /proc/$PPID/fd | wc -l)"
    first = cluster.submit(script, "-v", "MINE=secret", "-h", user=users[0])
    array = cluster.submit(script, "-t", "1-12", "-W", f"depend=afterok:{first}")
    cluster.run("qrls", first)
    cluster.wait(array)
    said = [path.read_text().split() for path in cluster.work.glob("STDIN.o*-*")]
    assert len({words[0] for words in said}) < 12
    assert {" ".join(words[1:-1]) for words in said} == {"root none 0 1 2 3"}
    for parent in {words[0] for words in said}:
        counts = [int(words[-1]) for words in said if words[0] == parent]
        assert max(counts) - min(counts) <= 3


def test_a_restarted_mom_adopts_its_jobs_and_loses_no_exit_status(start_cluster):
    cluster = start_cluster(nodes=1)
    early, late = (
        start_job(cluster, f"echo once; {wait_for(cluster.work / name)}; exit {status}")
        for name, status in (("early", 3), ("late", 4))
    )
    supervisor = supervisor_of(cluster, early)
    cluster.kill("pbs_mom@node1")
    (cluster.work / "early").touch()
    until(lambda: has_ended(supervisor.pid))
    cluster.up()
    assert cluster.wait(early)["exit_status"] == "3"
    (cluster.work / "late").touch()
    job = cluster.wait(late)
    assert (job["exit_status"], job["start_count"]) == ("4", "1")
    until(lambda: len(list((home(cluster) / "mom_priv/runs").glob("*.*"))) == 0)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_shutdown_or_a_dead_supervisor_loses_the_run_and_leaves_nothing(cluster, number):
    job_id = start_job(cluster, "setsid sleep 600 & echo $! $TMPDIR; sleep 600", "-r", "n")
    detached, tmpdir = output(cluster, job_id).split()
    supervisor_of(cluster, job_id).send_signal(number)
    assert cluster.wait(job_id)["exit_status"] == "-4"
    assert has_ended(int(detached))
    assert not os.path.exists(tmpdir)
