"""`torsion run` and `torsion rollout`, on hosts that are all one sshd on loopback."""

import json
import os
import signal
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cluster import TORSION, until
from tests.support.packages import release, version_of, write_package
from tests.support.sshd import closed_port, running_sshd
from torsion.admin.controller.remote.patterns import folded, select
from torsion.admin.controller.site.description import Host
from torsion.model.errors import Failure

HOSTS = [Host("head", "", ("head.lab", "frontend"))] + [Host(f"n{n:02}", "") for n in range(1, 13)]
GROUPS = {"pbs_nodes": [host.name for host in HOSTS[1:]], "gpu": ["n02", "n11", "not-ours"]}


@pytest.mark.parametrize(
    ("pattern", "meant"),
    [
        ("Frontend, N03", "head,n03"),
        ("head.lab:gpu", "head,n[02,11]"),
        ("n[01-03,09:10]", "n[01-03,09-10]"),
        ("!n0*,pbs_nodes", "n[10-12]"),
        ("n1?,&gpu", "n11"),
        ("!pbs_nodes", "head"),
    ],
)
def test_a_pattern_names_hosts(pattern, meant):
    assert folded(select(pattern, HOSTS, GROUPS)) == meant


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("*,!haed", r"no host or group haed \(did you mean head"),
        ("n[11-13]", "no host or group n13"),
        ("n[3-1]", r"cannot read n\[3-1\]"),
        ("n[1-999999][1-999999]", "at most 65536 hosts"),
        ("head,&gpu", "leaves none"),
        ("", "leaves none"),
    ],
)
def test_a_pattern_in_doubt_is_refused(pattern, cause):
    with pytest.raises(Failure, match=cause):
        select(pattern, HOSTS, GROUPS)


@given(st.sets(st.from_regex(r"[ab](-0-)?[019]{0,3}x?", fullmatch=True), min_size=1))
def test_folded_names_select_the_same_hosts_again(names):
    assert set(select(folded(names), [Host(name, "") for name in names], {})) == names


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sshd")
    (directory / "tmp").mkdir()
    with running_sshd(directory, {"TMPDIR": directory / "tmp"}) as started, closed_port() as dead:
        (directory / "known").write_text(started.known())
        started.dead_port = dead
        yield started


@pytest.fixture
def torsion(sshd, tmp_path):
    """In a site whose head is this machine itself, and whose n3 is dead unless told otherwise."""

    def start(*words, n3=sshd.dead_port):
        ssh = f"-F none -o UserKnownHostsFile={sshd.folder}/known -o ConnectTimeout=60"
        (tmp_path / "hosts").write_text(
            "[pbs_servers]\nhead pbs_address=192.0.2.9 ansible_connection=local\n[pbs_nodes]\n"
            "n1 pbs_address=192.0.2.1\nn2 pbs_address=192.0.2.2\n"
            f"n3 pbs_address=192.0.2.3 ansible_port={n3}\n"
            f"[pbs_nodes:vars]\npbs_np=1\nansible_host=127.0.0.1\nansible_port={sshd.port}\n"
            f"[all:vars]\nansible_become=false\nansible_ssh_private_key_file={sshd.key}\n"
            f"ansible_ssh_args='{ssh}'\n"
        )
        env = {name: os.environ[name] for name in ("PATH", "HOME")}
        return subprocess.Popen(
            [*TORSION, words[0], "-i", "hosts", *words[1:]],
            cwd=tmp_path,
            env=env | {"XDG_STATE_HOME": str(tmp_path), "PYTHONUTF8": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    return start


def ended(process):
    lines = process.communicate()[0].splitlines()
    return process.returncode, lines


def test_equal_results_are_shown_once_and_failures_last(torsion, sshd):
    command = r"""printf 'a\tb\033[2J\n'; [ "$SSH_CONNECTION" ] || { echo local >&2; exit 3; }"""
    status, lines = ended(torsion("run", "all", "--", command))
    assert status == 1
    assert lines[:5] == [
        *("== n[1-2] (2 hosts)", "a\tb\\x1b[2J"),
        *("== head: exit status 3", "a\tb\\x1b[2J", "local"),
    ]
    assert lines[5].startswith(f"== n3: cannot connect to port {sshd.dead_port}: Connection ref")


def test_words_arrive_as_they_are_and_so_does_long_output(torsion):
    words = ["sh", "-c", 'yes €€€ | head -n 200000; printf "<%s>" "$@"', "sh", "a  b", "--", "$x"]
    status, lines = ended(torsion("run", "head,n1", "--json", "--", *words))
    expected = "€€€\n" * 200000 + "<a  b><--><$x>"
    assert [row["stdout"] == expected for row in json.loads("".join(lines)).values()] == [True] * 2
    assert status == 0


def test_ctrl_c_waits_for_no_host_and_names_those_that_go_on(torsion, tmp_path):
    command = f'[ -z "$SSH_CONNECTION" ] || while touch {tmp_path}/on; do echo; sleep 0.1; done'
    process = torsion("run", "head,n1", "--forks=1", "--", command)
    until((tmp_path / "on").exists)
    process.send_signal(signal.SIGINT)
    status, lines = ended(process)
    assert (status, lines[-1].partition(";")[0][-12:]) == (130, "n1 had ended")


def test_a_rollout_gives_a_result_per_host_and_retries_only_the_failures(torsion, sshd, tmp_path):
    directory = write_package(tmp_path, "mom").parent
    words = ("rollout", "--from", directory, "--destdir", tmp_path / "root")
    status, lines = ended(torsion(*words, "!n2"))
    results = {line.split()[0]: line.split(None, 2)[1:] for line in lines[:-1]}
    assert results["n1"] == ["ok", f"{release('1.0')} is installed"]
    assert "torsion-package-server" in results["head"][1]
    assert "Connection refused" in results["n3"][1]
    assert (status, lines[-1].partition(" Add")[0]) == (1, "1 of 3 ok. Failed: head,n3.")
    assert version_of(tmp_path / "root") == "1.0"
    assert not os.listdir(sshd.folder / "tmp")

    assert ended(torsion(*words, "pbs_nodes", "--retry", n3=sshd.port)) == (
        0,
        [f"n3  ok      {release('1.0')} is installed already", "1 of 1 ok."],
    )
    assert "nothing to retry" in ended(torsion(*words, "pbs_nodes", "--retry"))[1][0]
