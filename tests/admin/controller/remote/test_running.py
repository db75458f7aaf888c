import getpass
import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.sshd import closed_port, running_sshd
from torsion.admin.controller.remote.running import run_everywhere, run_on
from torsion.admin.controller.remote.targets import Become, SshTarget

# Takes sudo's options, and speaks as sudo does.
SUDO = """#!/bin/sh
shift
if [ "$1" = -n ]; then echo 'sudo: a password is required' >&2; exit 1; fi
until [ "$typed" = 'open sesame' ]; do printf %s "$3" >&2; read -r typed || exit 1; done
export BECAME="$5"; shift 5; exec "$@"
"""


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    with running_sshd(tmp_path_factory.mktemp("sshd")) as started:
        yield started


@pytest.fixture
def target(sshd, tmp_path):
    def make(*first, known=None, config=""):
        (tmp_path / "known").write_text(sshd.known() if known is None else known)
        (tmp_path / "config").write_text(
            f"{config}\nHost *\nHostName 127.0.0.1\nPort {sshd.port}\nIdentityFile {sshd.key}\n"
            f"UserKnownHostsFile {tmp_path}/known\nGlobalKnownHostsFile none\nConnectTimeout 60\n"
        )
        return SshTarget("n1", "n1", arguments=(*first, "-F", str(tmp_path / "config")))

    return make


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


def test_output_and_status_come_back_apart(target):
    outcome = run_on(target(), 'echo "it\'s $((1 + 1))"; echo bad >&2; cat; exit 3')
    assert (outcome.status, outcome.stdout, outcome.stderr) == (3, "it's 2\n", "bad\n")


@pytest.mark.parametrize(("key", "marker"), [("host_ecdsa", ""), ("authority", "@cert-authority")])
def test_a_host_is_known_by_any_of_its_keys_or_by_its_authority(target, sshd, key, marker):
    assert run_on(target(known=sshd.known(key, marker)), "true").status == 0


def test_a_hashed_entry_counts(target, tmp_path):
    hashed = target()
    subprocess.run(["ssh-keygen", "-H", "-f", tmp_path / "known"], check=True, capture_output=True)
    assert run_on(hashed, "true").status == 0


def test_nothing_runs_on_a_host_whose_key_is_in_doubt(target, sshd, tmp_path):
    authority = (sshd.folder / "authority.pub").read_text()
    for options, known, cause in [
        ((), "", "is not in known_hosts"),
        ((), sshd.known("user"), "has changed"),
        (("-oStrictHostKeyChecking=no",), sshd.known("user"), "has changed"),
        ((), sshd.known() + sshd.known(marker="@revoked"), "is revoked"),
        ((), sshd.known("user", "@cert-authority"), "is not in known_hosts"),
        (("-oHostKeyAlias=other",), f"@cert-authority * {authority}", "is not in known_hosts"),
    ]:
        outcome = run_on(target(*options, known=known), f"touch {tmp_path}/ran")
        assert cause in outcome.error
    assert not (tmp_path / "ran").exists()


def test_a_first_key_is_accepted_and_kept_where_ssh_would_do_so(target, sshd, tmp_path):
    assert run_on(target("-oStrictHostKeyChecking=accept-new", known=""), "true").status == 0
    assert (tmp_path / "known").read_text().split() == sshd.known().split()


def test_a_jump_host_is_used(target):
    with closed_port() as port:
        jump = "Host n1\nProxyJump gate\n"
        assert run_on(target(config=jump), "echo there").stdout == "there\n"
        outcome = run_on(target(config=f"{jump}Host gate\nPort {port}\n"), "true")
    assert "the way there fails" in outcome.error
    assert "Connection refused" in outcome.error


def test_a_wrapper_for_ssh_is_the_way_in(target, tmp_path):
    wrapper = script(tmp_path / "wrap", f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nexec ssh "$@"')
    assert run_on(replace(target(), program=wrapper), "echo in").stdout == "in\n"
    assert " -W " in (tmp_path / "calls").read_text()


def test_each_failure_is_its_own_hosts_outcome(target):
    with closed_port() as port:
        targets = [
            replace(target(), name="good"),
            replace(target(f"-oPort={port}"), name="dead"),
            replace(target("-oUser=no-such-account"), name="closed"),
            replace(target("-oNonsense=1"), name="mistyped"),
            SshTarget("boxed", "boxed", "docker"),
            SshTarget("here", "here", "local"),
        ]
        outcomes = {each.host: each for each in run_everywhere(targets, lambda t: f"echo {t.name}")}
    assert (outcomes["good"].stdout, outcomes["here"].stdout) == ("good\n", "here\n")
    assert outcomes["dead"].error == f"cannot connect to port {port}: Connection refused"
    assert outcomes["closed"].error == "sshd does not admit no-such-account"
    assert "nonsense" in outcomes["mistyped"].error
    assert "docker" in outcomes["boxed"].error


def test_hosts_are_visited_at_the_same_time(target, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    commands = {"a": f"cat {pipe}", "b": f"echo met > {pipe}"}
    targets = [replace(target(), name=name) for name in commands]
    outcomes = run_everywhere(targets, lambda each: commands[each.name], 60)
    assert {each.host: each.stdout for each in outcomes} == {"a": "met\n", "b": ""}


def test_a_command_that_hangs_is_given_up(target):
    outcome = run_on(target(), "while echo .; do sleep 0.2; done", 0.5)
    assert (outcome.status, outcome.error) == (None, "the command did not end in 0.5 s")


def test_a_command_that_writes_without_end_is_given_up(target):
    assert run_on(target(), "yes").error == "the command wrote more than 16 MB"


def test_sudo_gets_the_password_and_the_command_does_not(target, tmp_path):
    sudo = Become(program=script(tmp_path / "sudo", SUDO), user="other")

    def run(become):
        return run_on(replace(target(), become=become), "echo $BECAME; cat", 60)

    right = run(replace(sudo, password="open sesame"))
    assert (right.stdout, right.stderr) == ("other\n", "")
    assert run(replace(sudo, password="wrong")).error == "sudo rejects the password"
    assert run(sudo).error == "sudo fails: a password is required"
    assert run(replace(sudo, user=getpass.getuser())).status == 0


def test_settings_come_from_the_inventory_and_from_ansible_cfg(tmp_path):
    (tmp_path / "ansible.cfg").write_text(
        "[defaults]\ninventory = hosts\nremote_user = ops\n[ssh_connection]\nssh_args = -F site\n"
    )
    (tmp_path / "hosts").write_text(
        "[pbs_servers]\nhead ansible_host=192.0.2.1 ansible_become=false\n"
        "[pbs_nodes]\nn1 ansible_host=192.0.2.2 pbs_np=2 ansible_port=2222 ansible_user=pi"
        " ansible_ssh_private_key_file='/keys/{{ inventory_hostname }}'"
        " ansible_ssh_common_args='-J gate' ansible_become_password=pw\n"
    )
    program = (
        "import dataclasses, json;"
        "from torsion.admin.controller.remote.inventory import load_fleet;"
        "print(json.dumps([dataclasses.asdict(t) for t in load_fleet(()).targets]))"
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    argv = [sys.executable, "-c", program]
    done = subprocess.run(argv, cwd=tmp_path, env=env, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    head, node = json.loads(done.stdout)
    assert (head["address"], head["become"]) == ("192.0.2.1", None)
    assert " ".join(head["arguments"]) == '-F site -o User="ops" -o ConnectTimeout=10'
    assert " ".join(node["arguments"]) == (
        '-F site -o Port=2222 -o IdentityFile="/keys/n1" -o User="pi" -o ConnectTimeout=10 -J gate'
    )
    assert Become(**node["become"]) == Become("sudo", "sudo", "root", "pw", always=False)
