"""What crosses between real hosts, here through a private sshd on loopback."""

import os
import pwd
import shutil
import socket
import subprocess
import termios

import psutil
import pytest

from tests.support.cluster import until
from tests.support.nodes import (
    cluster_without_profiles,
    configure,
    home,
    on_a_terminal,
    run_job,
    write_script,
)

SSHD = "/usr/sbin/sshd"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def cluster(redis_server):
    """One node that shares nothing. ssh reaches it by any name, and through the gate as `gated`."""
    if not (os.path.exists(SSHD) and shutil.which("ssh")):
        pytest.skip("OpenSSH's server and client are not installed")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    with cluster_without_profiles(nodes=1) as cluster:
        keys, plain, gated = cluster.work / "ssh", free_port(), free_port()
        keys.mkdir()
        subprocess.run(["ssh-keygen", "-qted25519", "-N", "", "-f", keys / "key"], check=True)
        (keys / "known").write_text(f"test {(keys / 'key.pub').read_text()}")
        (keys / "client").write_text(
            f"Host gated\nPort {gated}\nHost *\nPort {plain}\nHostName 127.0.0.1\n"
            f"HostKeyAlias test\nIdentityFile {keys}/key\nUserKnownHostsFile {keys}/known\n"
        )
        (keys / "server").write_text(
            f"Port {plain}\nPort {gated}\nListenAddress 127.0.0.1\nPidFile none\nStrictModes no\n"
            f"HostKey {keys}/key\nAuthorizedKeysFile {keys}/key.pub\nPasswordAuthentication no\n"
            "KbdInteractiveAuthentication no\nUsePAM yes\nAcceptEnv TORSION_VARIABLES\n"
            # Another HOME keeps the tester's own profile, which may be slow, out of the logins.
            f"X11Forwarding yes\nSetEnv XAUTHORITY={keys}/xauthority HOME={keys}\n"
            "Subsystem sftp /usr/lib/openssh/sftp-server\n"
            f"Match LocalPort {gated}\nForceCommand {home(cluster)}/aux/launcher --gate\n"
        )
        write_script(cluster.dir / "bin/ssh", f'exec {shutil.which("ssh")} -F {keys}/client "$@"')
        cluster.env["TORSION_SSH_COMMAND"] = str(cluster.dir / "bin/ssh")
        with (home(cluster) / "pbs_environment").open("a") as file:
            file.write(f"TORSION_SSH_COMMAND={cluster.dir}/bin/ssh\n")
        copier = f"$rcpcmd scp -rpB -F {keys}/client"
        configure(cluster, "node1", copier, without=("$usecp", "$local_nodes"))
        sshd = subprocess.Popen([SSHD, "-D", "-f", keys / "server", "-E", keys / "log"])
        try:
            until(lambda: cluster.run("ssh", "node1", "true", check=False).returncode == 0)
            yield cluster
        finally:
            sshd.terminate()
            sshd.wait()


def test_output_and_staged_files_travel_by_scp(cluster):
    work = cluster.work
    (work / "in put").write_text("data\n")
    staging = f"stagein={work}/here@localhost:{work}/in put"
    staging += f",stageout={work}/made@localhost:{work}/result"
    job = run_job(cluster, f"cd {work}; tee made <here; echo warning >&2", "-W", staging)
    assert (job["out"], job["err"], (work / "result").read_text()) == (
        "data\n",
        "warning\n",
        "data\n",
    )
    assert not (work / "here").exists()
    assert not list((home(cluster) / "spool").iterdir())


def test_copied_output_is_not_written_into_another_users_file(cluster):
    (cluster.work / "out").touch()
    if os.geteuid() == 0:
        os.chown(cluster.work / "out", 65534, 65534)
    os.link(cluster.work / "out", cluster.work / "theirs")
    run_job(cluster, "echo secret", "-j", "oe", "-o", "out")
    assert [(cluster.work / name).read_text() for name in ("out", "theirs")] == ["secret\n", ""]


def test_output_for_a_missing_directory_is_kept_and_the_job_says_where(cluster):
    job = run_job(cluster, "echo precious", "-o", "localhost:/no/such/folder/out")
    assert "No such file" in job["comment"]
    assert (home(cluster) / f"undelivered/{job['id']}.OU").read_text() == "precious\n"


@pytest.mark.parametrize("host", ["node1.lab", "gated"])
def test_a_remote_command_lands_in_the_job_with_its_variables(cluster, host):
    remote = f"pbs_tmrsh {host} 'cat; echo \"$MINE\" $PBS_TASKNUM; cat /proc/self/cgroup; exit 9'"
    script = f"export MINE='a \"b\"'; cat /proc/self/cgroup >&2; echo in | {remote}"
    job = run_job(cluster, script)
    assert job["out"].replace("/step-0\n", "\n") == f'in\na "b" 2\n{job["err"]}'
    assert job["exit_status"] == "9"


def test_srun_holds_its_job_and_carries_its_streams_over_ssh(cluster):
    words = ("srun", "-n2", "-l", "sh", "-c", "cat; echo $MINE >&2; exit $SLURM_PROCID")
    done = cluster.run(*words, input="in\n", env={"MINE": "x"}, check=False)
    assert (sorted(done.stdout.splitlines()), done.returncode) == (["0: in", "1: in"], 1)
    assert "1: x\n" in done.stderr


def test_qshell_reaches_its_job_over_ssh(cluster):
    job_id = cluster.submit("sleep 600")
    until(lambda: cluster.job(job_id).get("session_id"))
    said = cluster.run("qshell", job_id, "echo $PBS_JOBID").stdout
    cluster.run("qdel", job_id)
    assert said == f"{job_id}\n"


def test_a_reruns_copied_output_does_not_replace_the_earlier_attempts(cluster):
    script = "echo $TORSION_ATTEMPT; [ $TORSION_ATTEMPT = 2 ] || qrerun $PBS_JOBID"
    job_id = cluster.submit(script, "-j", "oe", "-o", "twice")
    until(lambda: cluster.job(job_id).get("exit_status"))
    kept = {path.name: path.read_text() for path in cluster.work.glob("twice*")}
    assert kept == {"twice.attempt1": "1\n", "twice": "2\n"}


def test_a_jobs_own_openssl_reaches_its_ranks_but_not_ssh(cluster):
    (cluster.work / "libcrypto.so.3").write_text("of another version")
    script = f"export LD_LIBRARY_PATH={cluster.work}; pbs_tmrsh node1.lab 'echo $LD_LIBRARY_PATH'"
    job = run_job(cluster, script)
    assert (job["out"], job["err"]) == (f"{cluster.work}\n", "")


def test_an_interactive_job_is_resized_and_ends_when_its_connection_drops(cluster):
    with on_a_terminal(cluster, "qsub", "-I", "-S", "/bin/bash") as keyboard:
        job_id = keyboard.expect(" ready").split()[-1]
        keyboard.type("echo $PBS_ENVIRONMENT on $TERM\n")
        keyboard.expect("PBS_INTERACTIVE on vt100")
        termios.tcsetwinsize(keyboard.descriptor, (50, 132))
        keyboard.type("until stty size | grep 132; do :; done\n")
        keyboard.expect("50 132")
        (client,) = (
            p for p in psutil.Process(keyboard.process.pid).children() if p.name() == "ssh"
        )
        keyboard.process.kill()
        client.kill()
        assert "connection to its terminal was lost" in cluster.wait(job_id)["comment"]


def test_an_interactive_command_gives_its_status(cluster):
    result = cluster.run("qsub", "-I", "-x", "rev; exit 4", input="abc\n", check=False)
    assert ("\ncba\n" in result.stdout, result.returncode) == (True, 4)


def test_x11_is_forwarded_into_the_job(cluster):
    if not shutil.which("xauth"):
        pytest.skip("xauth is not installed")
    display = {"DISPLAY": ":77", "XAUTHORITY": str(cluster.work / "cookies")}
    said = cluster.run("qsub", "-I", "-X", "-x", "echo $DISPLAY; xauth list", env=display).stdout
    assert "\nlocalhost:" in said
    assert "MIT-MAGIC-COOKIE-1" in said


def test_the_gate_admits_only_a_user_with_a_job_and_into_that_job(cluster):
    me = {"PAM_USER": pwd.getpwuid(os.getuid()).pw_name}

    def admitted(user):
        launcher = home(cluster) / "aux/launcher"
        return cluster.run(launcher, "--admit", env=user, check=False).returncode == 0

    until(lambda: not admitted(me))
    refused = cluster.run("ssh", "gated", "echo inside", check=False)
    assert (refused.stdout, "has no job on this node" in refused.stderr) == ("", True)
    job_id = cluster.submit("sleep 600")
    until(lambda: admitted(me))
    assert not admitted({"PAM_USER": "daemon"})
    until(lambda: cluster.job(job_id).get("session_id"))
    assert cluster.run("ssh", "gated", "echo $PBS_JOBID").stdout == f"{job_id}\n"
    with on_a_terminal(cluster, "ssh", "gated") as keyboard:
        keyboard.type("echo in $PBS_JOBID\n")
        keyboard.expect(f"in {job_id}")
        cluster.run("qdel", job_id)
        until(lambda: keyboard.process.poll() is not None)
