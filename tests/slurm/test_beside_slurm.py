"""Slurm's commands can be switched off, and never hide a Slurm that the host has."""

import os
import shutil
import subprocess

import pytest

from ansible_collections.torsion.cluster.plugins.module_utils import release
from torsion.commands import relay, relay_slurm
from torsion.commands.framework.registry import all_commands
from torsion.commands.install import install

FILES = ("bin/qsub", "bin/sbatch", "bin/srun", "share/man/man1/sbatch.1")


@pytest.fixture
def host(tmp_path):
    """Returns a function that switches a host's tree to a release, and lists its links."""
    store = release.ReleaseStore(tmp_path)
    only = store.release("1.0-test")
    for name in (*FILES, "receipts/none"):
        (only.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (only.directory / name).touch()
    only.record("common", dict.fromkeys(FILES, ""))

    def converge(offered=True):
        store.offer_slurm_commands(offered, dry_run=False)
        store.use(only, ["common"], dry_run=False)
        return [name for name in FILES if (tmp_path / "usr/local" / name).is_symlink()]

    return converge


def test_a_site_switches_the_commands_off_and_on(host):
    assert host() == list(FILES)
    assert host(offered=False) == ["bin/qsub"]
    assert host() == list(FILES)


@pytest.mark.parametrize("directory", ["usr/bin", "usr/local/bin"])
def test_an_installed_slurm_keeps_its_commands_and_its_manual(host, tmp_path, directory):
    (tmp_path / directory).mkdir(parents=True)
    (tmp_path / directory / "sbatch").write_text("Slurm's")
    assert host() == ["bin/qsub"]
    assert (tmp_path / directory / "sbatch").read_text() == "Slurm's"


def test_a_slurm_that_comes_later_on_the_path_is_run_except_in_a_job(tmp_path):
    install(tmp_path / "ours")
    (tmp_path / "slurm").mkdir()
    shutil.copy("/bin/sh", tmp_path / "slurm/squeue")
    path = {"PATH": f"{tmp_path}/ours:{tmp_path}/slurm"}

    def run(*words, **env):
        argv = [tmp_path / "ours/squeue", *words]
        return subprocess.run(argv, env=path | env, capture_output=True, text=True).stdout

    assert run("-c", "echo theirs") == "theirs\n"
    in_job = {"TORSION_RUN": "1.1.0.1", "TORSION_SOCKET": os.devnull}
    assert run("--version", **in_job) == "slurm 22.05.8\n"


def test_the_relay_and_the_installer_agree_on_the_switch(tmp_path, monkeypatch):
    monkeypatch.setattr(relay_slurm, "WITHOUT_SLURM", f"{tmp_path}{relay_slurm.WITHOUT_SLURM}")
    monkeypatch.delenv("TORSION_SOCKET", raising=False)
    store = release.ReleaseStore(tmp_path)
    for offered in (False, True):
        store.offer_slurm_commands(offered, dry_run=False)
        assert relay_slurm.is_switched_off() is not offered


def test_the_installer_and_the_relay_know_every_one_of_the_commands():
    defined = {name for name, command in all_commands().items() if command.conventions}
    assert defined <= set(relay.SLURM_COMMANDS) == set(release.SLURM_COMMANDS)
