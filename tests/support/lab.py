"""Acting on the test hosts, as their operator and as their users."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from testhosts import ssh
from testhosts.host import Host
from tests.support.cluster import until
from tests.support.full_listing import attributes_in

# How Ansible reaches a test host.
CONNECTION = {
    "ansible_connection": "ssh",
    "ansible_user": ssh.USER,
    "ansible_ssh_executable": str(ssh.WRAPPER),
    "ansible_ssh_transfer_method": "piped",
    "ansible_timeout": 60,  # for sudo, on a busy machine
}


def on(host, command, user="root", check=True):
    """Runs a command in a login shell of `user`."""
    line = shlex.join(["sudo", "runuser", "--login", user, "--command", command])
    result = ssh.run_on(Host(host), line)
    if check:
        assert result.returncode == 0, f"{user}@{host}: {command}\n{result.stdout}{result.stderr}"
    return result


def put(host, path, text, user="root"):
    on(host, f"printf %s {shlex.quote(text)} > {path}", user)


def job(job_id):
    listing = on("head", f"qstat -f -1 {job_id}").stdout
    return attributes_in(listing)


def wait_for(job_id, state="C"):
    until(lambda: job(job_id)["job_state"] == state, timeout=120)
    return job(job_id)


def playbook(*arguments, cwd, check=True, programs=Path(sys.executable).parent, env=None):
    argv = [programs / "ansible-playbook", *arguments]
    result = subprocess.run(
        argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    result.stdout = re.sub(r"\x1b\[[0-9;]*m", "", result.stdout + result.stderr)
    if check:
        assert result.returncode == 0, result.stdout[-8000:]
    return result


def changed_hosts(result):
    return set(re.findall(r"^(\S+) +: ok=\d+ +changed=[1-9]", result.stdout, re.MULTILINE))
