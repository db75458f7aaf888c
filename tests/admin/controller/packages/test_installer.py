"""The self-extracting packages, run as an operator runs them."""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest

from ansible_collections.torsion.cluster.plugins.module_utils.release import ReleaseStore
from ansible_collections.torsion.cluster.plugins.modules.release import converge
from tests.support.cluster import TORSION
from tests.support.packages import MACHINE, PYTHON, install, release, sh, version_of, write_package
from torsion.admin.controller.packages.parts import packages_for, parts_for
from torsion.admin.controller.packages.wheels import PYTHONS, Platform, wheel
from torsion.admin.controller.site.description import Host, Site, Web

LIBRARY = f"venv/lib/python{PYTHON}/site-packages"
# A Python that is killed when it comes to rename a file to the given path.
KILLER = """#!/bin/sh
code=$4; shift 4
exec '{}' -I -S -c "import os, sys
sys.addaudithook(lambda event, a: event == 'os.rename' and a[1] == '{}' and os.kill(os.getpid(), 9))
$code" "$@"
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    return lambda *name, **changes: write_package(folder, *name, **changes)


@pytest.fixture(scope="module")
def installed(package, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    (root / "usr/local/bin").mkdir(parents=True)
    (root / "usr/local/bin/qsub").write_text("Torque's")
    install(package("mom"), root)
    return root


@pytest.fixture
def node(installed, tmp_path):
    """A compute node with release 1.0. That a copy works shows that a tree may become an image."""
    return shutil.copytree(installed, tmp_path / "a node", symlinks=True)


def snapshot(root):
    return {path: path.lstat().st_mtime_ns for path in root.rglob("*")}


def torsion_packages(folder, *words, **env):
    argv = [*TORSION, "packages", *words]
    folder.mkdir(exist_ok=True)
    return subprocess.run(argv, cwd=folder, env=os.environ | env, capture_output=True, text=True)


def test_two_builds_are_equal_and_this_python_needs_no_index(tmp_path):
    offline = {"PIP_NO_INDEX": "1", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    for name, zone in (("a", "UTC"), ("b", "Asia/Tokyo")):
        done = torsion_packages(tmp_path / name, f"--python={PYTHON}", TZ=zone, **offline)
        assert done.returncode == 0, done.stderr
    assert not (tmp_path / "cache").exists()
    names = [f"torsion-package-{each}-linux-{MACHINE}.sh" for each in ("clients", "mom", "server")]
    digests = [hashlib.sha256((tmp_path / "b/dist" / n).read_bytes()).hexdigest() for n in names]
    sums = (tmp_path / "a/dist/SHA256SUMS").read_text().splitlines()
    assert sums == [f"{digest}  {name}" for digest, name in zip(digests, names, strict=True)]


def test_a_wheel_that_cannot_be_had_is_named_and_nothing_is_written(tmp_path):
    offline = {"PIP_NO_INDEX": "1", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = torsion_packages(tmp_path, "--python=3.99", **offline)
    assert "pip found no hiredis" in done.stderr
    assert f"put the wheel in {tmp_path}/cache" in done.stderr
    assert not os.listdir(tmp_path / "dist")


def test_a_node_gets_no_other_daemon_and_no_library_of_the_controller(node):
    library = node / "opt/torsion/current" / LIBRARY
    found = {each.name.lower() for each in metadata.distributions(path=[str(library)])}
    assert found >= {"hiredis", "msgspec", "redis"}
    assert not found & {"ansible-core", "fabric", "fastapi", "jinja2", "pip", "rich", "uvicorn"}
    assert not {"server", "sched", "web"} & set(os.listdir(library / "torsion"))
    assert sorted(os.listdir(node / "usr/local/sbin")) == ["pbs_mom", "trqauthd"]
    assert version_of(node, "sbin/pbs_mom") == "1.0"
    assert subprocess.run([node / "usr/local/bin/torsion", "doctor", "-h"]).returncode == 0
    assert b"Torsion" in subprocess.check_output([node / "usr/local/bin/qsub", "--version"])
    assert (node / "usr/local/share/man/man1/qsub.1").is_file()


def test_each_host_gets_the_packages_of_its_groups():
    def of(web=False, client=False, **kinds):
        site = Site("head", (), {}, {}, web=Web(enabled=web))
        parts = parts_for(site, Host("h", "192.0.2.1", **kinds), client)
        return packages_for(parts), "web" in parts

    assert of(serves=True, computes=True) == (["server", "mom"], False)
    assert of(serves=True, web=True) == (["server"], True)
    assert of(computes=True, web=True) == (["mom"], False)
    assert of(computes=True, client=True) == (["mom", "clients"], False)
    assert of(client=True) == (["clients"], False)


def test_what_is_listed_is_what_is_extracted(package, tmp_path):
    listed = sh(package("mom"), "--listfiles").stdout.split()
    assert {"mom/sbin/pbs_mom", "common/bin/qsub"} < set(listed)
    sh(package("mom"), "-e", cwd=tmp_path)
    (folder,) = tmp_path.iterdir()
    files = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
    assert sorted(files) == sorted(listed)
    idle = sh(package("mom"))
    assert (idle.returncode, idle.stderr[:6]) == (1, "usage:")


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-1],
        lambda content: content[:50_000] + bytes([content[50_000] ^ 1]) + content[50_001:],
        lambda content: content.replace(b"Run it with", b"Run it  with"),
    ],
)
def test_a_damaged_package_installs_nothing(package, tmp_path, damage):
    (tmp_path / "copy.sh").write_bytes(damage(package("mom").read_bytes()))
    done = sh(tmp_path / "copy.sh", "--install", "--destdir", tmp_path / "root")
    assert (done.returncode, "checksum is wrong" in done.stderr) == (1, True)
    assert not (tmp_path / "root").exists()


def test_too_old_a_python_is_refused_by_name(package, tmp_path):
    old = tmp_path / "python3"
    old.write_text('#!/bin/sh\n[ "$1" = --version ] && echo Python 3.9.18')
    old.chmod(0o755)
    done = sh(package("mom"), "--install", "--destdir", tmp_path / "root", python=old)
    assert done.returncode == 1
    assert f"needs one of Python {PYTHON}, and {old} is Python 3.9.18" in done.stderr


def test_edits_are_shown_and_repaired_and_then_nothing_changes(package, node):
    current = (node / "opt/torsion/current").resolve()
    code = current / LIBRARY / "torsion/__init__.py"
    code.write_text(code.read_text().replace("1.0", "6.6"))
    (current / "sbin/pbs_mom").chmod(0o644)
    (current / LIBRARY / "sitecustomize.py").touch()
    (node / "usr/local/bin/qstat").unlink()
    before = snapshot(node)
    assert "remove" not in install(package("mom", "2.0"), node, "--check")
    shown = install(package("mom"), node, "--check").splitlines()[:-1]
    assert snapshot(node) == before
    assert [Path(line).name for line in shown] == [
        "__init__.py",
        "pbs_mom",
        "qstat",
        "sitecustomize.py",
    ]
    assert install(package("mom"), node, "--verbose").splitlines()[:-1] == shown
    assert version_of(node, "sbin/pbs_mom") == "1.0"
    before = snapshot(node)
    assert install(package("mom"), node) == f"{release('1.0')} is installed already\n"
    assert snapshot(node) == before


def test_wherever_the_installer_is_killed_the_host_has_a_working_release(package, node, tmp_path):
    releases = node / "opt/torsion"
    new = releases / release("2.0")
    (node / "usr/local/bin/qstat").unlink()
    # Each run gets SIGKILL as it is about to put this file in place; the next one resumes.
    for path, works in [
        (new / LIBRARY / "msgspec/json.py", "1.0"),
        (new / "venv/bin/python", "1.0"),
        (new / LIBRARY / f"msgspec/__pycache__/json.{sys.implementation.cache_tag}.pyc", "1.0"),
        (new / "receipts/common.json", "1.0"),
        (new / "receipts/mom.json", "1.0"),
        (releases / "previous", "1.0"),
        (releases / "current", "1.0"),
        (node / "usr/local/bin/qstat", "2.0"),
    ]:
        (killer := tmp_path / "python").write_text(KILLER.format(sys.executable, path))
        killer.chmod(0o755)
        done = sh(package("mom", "2.0"), "--install", "--destdir", node, python=killer)
        assert done.returncode == -signal.SIGKILL, (path, done.stderr)
        assert version_of(node, "sbin/pbs_mom") == works
    install(package("mom", "2.0"), node)
    assert not ReleaseStore(node).release(new.name).strays(["common", "mom"])
    assert (node / "usr/local/bin/qstat").exists()
    assert sh(package("mom"), "--use", "previous", "--destdir", node).returncode == 0
    assert version_of(node) == "1.0"


def test_a_host_with_two_packages_switches_when_it_has_both(package, node):
    install(package("server"), node)
    assert not (node / "opt/torsion/current" / LIBRARY / "fastapi").exists()
    assert "waits for its mom part" in install(package("server", "2.0"), node)
    assert version_of(node, "sbin/pbs_server") == "1.0"
    install(package("mom", "2.0"), node)
    assert {version_of(node, f"sbin/{name}") for name in ("pbs_mom", "pbs_sched")} == {"2.0"}

    install(package("server", "2.0"), node, "--parts=clients,server,web")
    assert (node / "opt/torsion/current" / LIBRARY / "fastapi").exists()
    assert not os.path.lexists(node / "usr/local/sbin/pbs_mom")
    assert not (node / "opt/torsion/current" / LIBRARY / "torsion/mom").exists()


def test_a_release_that_does_not_start_is_not_used(package, node):
    broken = package("mom", "3.0", **{"mom/__main__.py": b"import absent"})
    done = sh(broken, "--install", "--destdir", node)
    assert "does not start on this host (ModuleNotFoundError" in done.stderr
    assert ReleaseStore(node).kept() == [release("1.0")]
    assert version_of(node, "sbin/pbs_mom") == "1.0"


def test_the_module_stages_switches_goes_back_and_removes(package, node):
    def run_command(argv, **_):
        done = sh(*argv[1:], "--destdir", node)
        return done.returncode, done.stdout, done.stderr

    def module(check_mode=False, **params):
        wanted = {"name": release("2.0"), "parts": ["common", "mom"], "python": sys.executable}
        params = {"state": "present", "use": "", "switch": True, "packages": []} | wanted | params
        ansible = SimpleNamespace(params=params, check_mode=check_mode, run_command=run_command)
        _, changes, needs_packages = converge(ansible, ReleaseStore(node))
        return bool(changes), needs_packages

    assert module(name=release("1.0")) == (False, False)
    assert module() == (True, True)
    assert module(packages=[package("mom", "2.0")], switch=False) == (True, False)
    assert module(switch=False) == (False, False)
    assert (module(check_mode=True), version_of(node)) == ((True, False), "1.0")
    assert (module(), version_of(node)) == ((True, False), "2.0")
    assert (module(use="previous"), version_of(node)) == ((True, False), "1.0")
    (node / "opt/torsion/previous/sbin/pbs_mom").write_text("edited")
    with pytest.raises(LookupError, match="pbs_mom is missing or edited"):
        module(use="previous")
    with pytest.raises(LookupError, match="no release 0-none is kept"):
        module(use="0-none")
    module(state="absent")
    left = {path.name: path.read_text() for path in node.rglob("*") if not path.is_dir()}
    assert left == {"qsub": "Torque's"}


def test_old_releases_go_but_not_the_way_back_nor_one_that_a_job_runs_from(tmp_path):
    releases = ReleaseStore(tmp_path)
    for number in range(1, 8):
        releases.release(f"{number}-a").record("common", {})
        os.utime(releases.directory / f"{number}-a", (number, number))
    (releases.directory / "current").symlink_to("1-a")
    with subprocess.Popen(
        [f"{releases.directory}/2-a/x"], executable="cat", stdin=-1, stdout=-1
    ) as job:
        job.stdin.write(b"\n")
        job.stdin.flush()
        job.stdout.readline()
        releases.use(releases.release("7-a"), ["common"], dry_run=False)
    assert sorted(releases.kept()) == ["1-a", "2-a", "6-a", "7-a"]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_packages_carry_wheels_that_pip_accepts_for_each_python(tmp_path):
    assert torsion_packages(tmp_path).returncode == 0
    with zipfile.ZipFile(tmp_path / f"dist/torsion-package-server-linux-{MACHINE}.sh") as archive:
        archive.extractall(tmp_path)
    for python in PYTHONS:
        argv = [sys.executable, "-m", "pip", "download", "--no-index", "--only-binary=:all:"]
        argv += [f"--platform={each}" for each in Platform(python, MACHINE).systems]
        argv += ["--find-links=wheels", f"--python-version={python}", "--dest", python]
        subprocess.run([*argv, "fastapi", "hiredis", "msgspec", "redis"], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_a_library_is_the_same_whether_copied_from_here_or_downloaded(monkeypatch):
    platform = Platform(PYTHON, MACHINE)
    names = ("msgspec", "psutil", "redis", "uvicorn")
    copied = [wheel(name, platform) for name in names]
    monkeypatch.setattr(Platform, "runs", lambda *_: False)
    assert [wheel.__wrapped__(name, platform) for name in names] == copied
