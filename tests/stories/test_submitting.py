"""qsub, as a researcher types it."""

import gzip
import os
import re
import shlex
import time
from collections import Counter
from pathlib import Path

import pytest

from tests.support.terminal import on_terminal


def finish(cluster, job_id):
    """What the job printed."""
    job = cluster.wait(job_id)
    assert job["exit_status"] == "0", job
    return Path(job["Output_Path"].partition(":")[2]).read_bytes()


def save(cluster, name, content):
    (cluster.work / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


@pytest.fixture
def submit_filter(cluster):
    settings, program = cluster.dir / "server/torque.cfg", cluster.work / "filter"

    def install(script):
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        settings.write_text(f"SUBMITFILTER {program}\n")

    yield install
    settings.unlink()


def test_qsub_prints_the_id_and_nothing_else(cluster):
    result = cluster.run("qsub", "-h", "-l", "walltime=2:00,qos=high", input="ls\n")
    assert re.fullmatch(r"\d+\.localhost\n", result.stdout)
    assert result.stderr == ""
    assert cluster.submit("true", "-hz") == ""


def test_warnings_reach_a_terminal_and_the_jobs_trace(cluster):
    script = save(cluster, "odd.sh", "#PBS -l walltime=2:00\nls\nls –l\n")
    with on_terminal(cluster, "qsub", "-h", script) as terminal:
        job_id = terminal.process.communicate()[0].strip()
        assert "qsub: warning: odd.sh line 1: walltime=2:00 means minutes" in terminal.shown()
        assert "qsub: warning: odd.sh line 3: –l starts" in terminal.shown()
    assert "odd.sh line 3: –l starts" in " ".join(cluster.run("tracejob", job_id).stdout.split())


def test_a_script_saved_on_windows_runs(cluster):
    text = "#!/bin/sh\n#PBS –N “tides”   # d'abord\ncd $PBS_O_WORKDIR\necho $PBS_JOBNAME\n"
    script = save(cluster, "windows.sh", text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert finish(cluster, cluster.submit("", script)) == b"tides\n"


def test_a_body_in_any_encoding_with_a_binary_payload_arrives_whole(cluster):
    data = bytes(range(256)) + b"\r\n"
    text = b'#!/bin/sh\necho gr\xf6\xdfe\ntail -n +5 "$0" | gunzip\nexit\n'
    script = save(cluster, "payload.sh", text + gzip.compress(data, 0))
    assert finish(cluster, cluster.submit("", script)) == b"gr\xf6\xdfe\n" + data


def test_the_command_line_wins_and_other_programs_spellings_work(cluster):
    script = (
        '#PBS -N="psij"\n#PBS -q batch@\n#PBS -V\n#PBS -V\n#PBS \n#PBS -l mem=1.5gb,walltime=9\n'
    )
    job = cluster.job(cluster.submit(script, "-h", "-l", "walltime=1-12:00:00", "-P", "ocean"))
    assert (job["Job_Name"], job["queue"], job["project"]) == ("psij", "batch", "ocean")
    assert (job["Resource_List.mem"], job["Resource_List.walltime"]) == ("1536mb", "36:00:00")


@pytest.mark.parametrize("flags", [["-V"], ["-v", "ODD"]])
def test_a_variable_arrives_byte_for_byte(cluster, flags):
    value = b"a,b='c' \"d\"\nline\\ $HOME \xff\xfe"
    job_id = cluster.submit('printf %s "$ODD"', *flags, env={"ODD": os.fsdecode(value)})
    assert finish(cluster, job_id) == value


def test_variables_given_by_name_win_and_python_adds_none(cluster):
    script = "#!/bin/sh\n#PBS -v A='x,y'\necho $A $B $C ${LC_CTYPE-none}"
    bare = ["env", "-i", f"TORSION_SOCKET={cluster.env['TORSION_SOCKET']}", "B=old", "C=3"]
    qsub = cluster.run(*bare, cluster.dir / "bin/qsub", "-v", "B=1,2", "-V", input=script)
    assert finish(cluster, qsub.stdout.strip()) == b"x,y 1,2 3 none\n"


def test_a_variable_that_is_to_be_copied_may_be_unset(cluster):
    script = "#!/bin/sh\n#PBS -v OMP=1,OPTIONAL_PATH\necho $OMP ${OPTIONAL_PATH-unset}"
    job_id = cluster.submit(script)
    assert finish(cluster, job_id) == b"1 unset\n"
    assert "OPTIONAL_PATH is unset" in cluster.run("tracejob", job_id).stdout


def test_a_start_time_is_read_in_the_callers_zone(cluster):
    job_id = cluster.submit("true", "-a", "209901020900", env={"TZ": "JST-9"})
    listing = cluster.run("qstat", "-f", job_id, env={"TZ": "UTC"}).stdout
    assert "job_state = W" in listing
    assert "Execution_Time = Fri Jan  2 00:00:00 2099" in listing


def test_a_job_waits_for_its_start_time(cluster):
    start = int(time.time()) + 2
    when = time.strftime("%Y%m%d%H%M.%S", time.gmtime(start))
    assert int(finish(cluster, cluster.submit("date +%s", "-a", when, env={"TZ": ""}))) >= start


def test_directories_and_output_paths_are_the_callers(cluster):
    (folder := cluster.work / "my run").mkdir()
    (folder / "logs").mkdir()
    script = "#PBS -o logs\n#PBS -e $HOME/err.$PBS_JOBID\npwd; echo $1/$2 >&2"
    flags = ["-d", "my run", "-N", "paths", "-F", "'a b' c"]
    job_id = cluster.submit(f"#!/bin/sh\n{script}", *flags, env={"HOME": str(cluster.work)})
    cluster.wait(job_id)
    assert (folder / f"logs/paths.o{job_id.split('.')[0]}").read_text() == f"{folder}\n"
    assert (cluster.work / f"err.{job_id}").read_text() == "a b/c\n"


def test_a_program_runs_with_its_arguments_untouched(cluster):
    job_id = cluster.submit("", "--", "printf", "%s|", "-l", "a b", "$HOME")
    assert finish(cluster, job_id) == b"-l|a b|$HOME|"


def test_a_program_in_the_current_directory_is_found(cluster):
    (cluster.work / save(cluster, "tool", "#!/bin/sh\necho found")).chmod(0o755)
    assert finish(cluster, cluster.submit("", "--", "./tool")) == b"found\n"


def test_a_blocking_qsub_exits_as_the_job_does(cluster):
    result = cluster.run("qsub", "-W", "block=true", input="exit 7", check=False)
    assert (result.returncode, result.stderr) == (7, "")
    assert cluster.job(result.stdout.strip())["job_state"] == "C"


def test_a_blocking_qsub_says_that_its_job_was_deleted(cluster):
    with on_terminal(cluster, "qsub", "-h", "-W", "block=true", "--", "true") as terminal:
        cluster.run("qdel", terminal.process.stdout.readline().strip())
        assert terminal.process.wait() == 3
        assert "deleted" in terminal.shown().lower()


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("-q overnight", 172, "overnight"),
        ("-l waltime=1:00:00", 189, "did you mean walltime"),
        ("-l walltime=HH:MM:SS", 168, "walltime=HH:MM:SS"),
        ("-l nodes=1:ppn=$N", 168, "variable"),
        ("-l nodes=1:ppn=many", 168, "ppn"),
        ("-l nodes=1:ppn=48", 190, "48"),
        ("-l nodes=1:gpus=1", 190, "gpu"),
        ("-l nodes=1:ppn=2,ncpus=3", 4, "ncpus=3"),
        ("-l mem=4", 168, "mem=4b: a job needs at least 4mb of memory"),
        ("-l gres=gpu:1", 190, "gpu"),
        ("-W x=HOSTLIST:n77", 190, "n77"),
        ("-l signal=KILL@300", 168, "no program can handle SIGKILL"),
        ("-K 86400", 190, "kill_delay"),
        ("-c periodic", 2, "not checkpointed"),
        ("-v BANDS=red,blue", 3, "NAME='a,b'"),
        ("-u root@ad.example.com", 177, "no user root@ad.example.com"),
        ("-t 5-1", 235, "1-5"),
        ("-W depend=afterok:8765432", 208, "8765432"),
        ("-W depend=sometime:1", 2, "afterok"),
        ("-Y foo", 2, "-Y"),
        ("-D /jail", 2, "-D is not supported"),
        ("-N 'two words'", 2, "illegal -N value"),
        ("-a tomorrow", 2, "illegal -a value"),
        ("-d /nosuch", 2, "illegal -d value"),
        ("-w /nosuch", 3, "illegal -w value"),
        ("-u nosuchuser", 177, "nosuchuser"),
        ("-X", 2, "-X needs -I"),
    ],
)
def test_a_refusal_is_one_line_with_torques_status_and_the_scripts_line(
    cluster, line, status, words
):
    script = save(cluster, "bad.sh", f"#!/bin/sh\n#PBS -N refused\n#PBS {line}\ntrue\n")
    typed = cluster.run("qsub", "-N", "refused", *shlex.split(line), input="true", check=False)
    saved = cluster.run("qsub", script, check=False)
    for result in (typed, saved):
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1)
        assert words.lower() in result.stderr.lower()
    assert "bad.sh line 3: " in saved.stderr
    assert cluster.run("qselect", "-N", "refused").stdout == ""


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (
            ["missing.sh"],
            1,
            "script file 'missing.sh' cannot be loaded - No such file or directory",
        ),
        (["."], 1, "Is a directory"),
        (["/bin/true"], 1, "qsub -- PROGRAM"),
        (["/dev/zero"], 1, "over the limit of 16 MB"),
        (["a.sh", "b"], 2, "use -F"),
        (["-I"], 1, "must be a terminal"),
        (["-F", "caf\udce9"], 1, "not valid UTF-8"),
    ],
)
def test_what_cannot_be_submitted_is_named(cluster, words, status, message):
    result = cluster.run("qsub", *words, check=False)
    assert (result.returncode, result.stderr.count("\n")) == (status, 1)
    assert message in result.stderr


def test_a_script_for_slurm_is_refused_until_its_directives_are_switched_off(cluster):
    script = save(cluster, "slurm.sh", "#!/bin/sh\n#SBATCH --nodes=2 --array=1-3\necho $PBS_NP\n")
    refused = cluster.run("qsub", "-l", "procs=2", script, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "slurm.sh line 2: #SBATCH lines are for Slurm" in refused.stderr
    assert finish(cluster, cluster.submit("", "-l", "procs=2", "-C", "", script)) == b"2\n"


def test_a_filter_makes_a_script_for_slurm_acceptable_only_by_translating(cluster, submit_filter):
    script = "#SBATCH -A lab\ntrue\n"
    submit_filter('echo "#PBS -N added"; cat')
    assert "for Slurm" in cluster.run("qsub", input=script, check=False).stderr
    submit_filter("sed s/SBATCH/PBS/")
    assert cluster.job(cluster.submit(script, "-h"))["Account_Name"] == "lab"


def test_a_job_runs_on_the_node_of_its_host_list(cluster):
    for node in re.findall(r"^\S+", cluster.run("pbsnodes").stdout, re.MULTILINE):
        job_id = cluster.submit("cat $PBS_NODEFILE", "-W", f'x="HOSTLIST:{node}"', "-q", "'batch'")
        assert finish(cluster, job_id).decode() == f"{node}\n"


def test_a_job_may_ask_for_the_nodes_processor(cluster):
    machine = os.uname().machine
    job_id = cluster.submit("uname -m", "-l", f"arch={machine},opsys=linux")
    assert finish(cluster, job_id).decode() == f"{machine}\n"


def test_a_cray_job_gets_its_ranks_on_each_node(cluster):
    job_id = cluster.submit("cat $PBS_NODEFILE", "-l", "mppwidth=5,mppnppn=3")
    assert sorted(Counter(finish(cluster, job_id).split()).values()) == [2, 3]


def test_output_may_go_to_a_directory_that_does_not_exist_yet(cluster):
    job = cluster.job(cluster.submit("true", "-h", "-j", "oe", "-o", "later/out"))
    assert job["Output_Path"].endswith(f":{cluster.work}/later/out")


def test_a_user_may_be_named_with_torques_host(cluster, users):
    job_id = cluster.submit("id -un", "-u", f"{users[0]}@localhost,{users[0]}@old-head")
    assert finish(cluster, job_id).decode() == f"{users[0]}\n"


def test_a_script_of_the_largest_size_runs(cluster):
    script = save(cluster, "large.sh", b"#!/bin/sh\nwc -c <$0\nexit\n".ljust(16 << 20, b"x"))
    assert finish(cluster, cluster.submit("", script)) == b"%d\n" % (16 << 20)


def test_the_sites_filter_sees_the_arguments_and_rewrites_the_script(cluster, submit_filter):
    submit_filter('echo "#PBS -A for$2"; cat')
    assert cluster.job(cluster.submit("true", "-N", "me", "-h"))["Account_Name"] == "forme"


@pytest.mark.parametrize("words", [[], ["--", "true"]])
def test_the_sites_filter_may_refuse_any_job(cluster, submit_filter, words):
    submit_filter("echo name an account >&2; exit 1")
    more_than_a_pipe_holds = "true\n" * 50_000
    result = cluster.run("qsub", *words, input=more_than_a_pipe_holds, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("name an account\nqsub: Your job has been administratively")


def test_files_are_read_and_the_filter_is_run_as_the_caller(cluster, submit_filter, users):
    submit_filter('echo "#PBS -A $(id -un)"; cat')
    assert cluster.job(cluster.submit("true", "-h", user=users[0]))["Account_Name"] == users[0]
    (cluster.work / save(cluster, "private.sh", "true")).chmod(0o600)
    assert (
        "Permission denied" in cluster.run("qsub", "private.sh", user=users[0], check=False).stderr
    )


def test_only_root_may_submit_for_another_user(cluster, users):
    assert finish(cluster, cluster.submit("id -un", "-u", users[0])).decode() == f"{users[0]}\n"
    assert cluster.run("qsub", "-u", users[0], user=users[1], check=False).returncode in (159, 177)


def test_a_job_that_root_submits_for_a_user_in_torques_way_is_not_run_as_root(cluster, users):
    refused = cluster.run("qsub", "-P", f"{users[0]}:lab", input="true", check=False)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert f"write -u {users[0]}" in refused.stderr
    for words, user in ((["-u", "root"], None), ([], users[1])):
        job = cluster.submit("true", "-h", "-P", users[0], *words, user=user)
        assert cluster.job(job)["project"] == users[0]
