"""Torsion as pip installs it, far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from testhosts import lab
from testhosts.host import Host
from tests.support.cluster import TORSION, open_folder
from tests.support.lab import CONNECTION, changed_hosts, on, playbook
from tests.support.paths import CHECKOUT
from torsion.commands.framework.registry import all_commands

ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*argv, **options):
    result = subprocess.run(argv, env=ENVIRONMENT, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_every_command_is_a_console_script():
    scripts = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["scripts"]
    assert {name for name, target in scripts.items() if "relay" in target} == set(all_commands())


def test_init_overwrites_nothing(tmp_path):
    run(*TORSION, "init", tmp_path)
    (tmp_path / "site.yml").write_text("mine")
    again = subprocess.run([*TORSION, "init", tmp_path], capture_output=True, text=True)
    assert (again.returncode, (tmp_path / "site.yml").read_text()) == (1, "mine")
    assert "already has" in again.stderr


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request):
    """The bin directory of a fresh environment."""
    with open_folder() as root:
        run(sys.executable, "-m", "venv", root / "venv")
        pip, source = root / "venv/bin/pip", f"git+file://{CHECKOUT}"
        if request.param == "wheel":
            run(pip, "wheel", "--no-deps", "--wheel-dir", root, CHECKOUT)
            (source,) = root.glob("*.whl")
        run(pip, "install", "--no-compile", source)
        yield root / "venv/bin"


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_an_installed_copy_runs_a_local_cluster(programs, redis_server):
    with open_folder() as root:
        script = 'eval "$(torsion local env --dir c)"; torsion test'
        run(programs / "torsion", "local", "up", "--dir", "c", cwd=root)
        try:
            said = run("sh", "-c", f"PATH={programs}:$PATH; {script}", cwd=root)
        finally:
            run(programs / "torsion", "local", "down", "--dir", "c", cwd=root)
    assert said == "node1: ok\nnode2: ok\n"


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_an_installed_copy_has_the_job_managers_page(programs):
    def files(page):
        return {path.relative_to(page) for path in page.rglob("*.*")}

    (installed,) = programs.parent.glob("lib/*/site-packages/torsion/web/page")
    assert files(installed) == files(CHECKOUT / "daemons/torsion/web/page")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_an_installed_copy_builds_packages_that_install(programs, tmp_path):
    run(programs / "torsion", "packages", cwd=tmp_path)
    for package in tmp_path.glob("dist/*.sh"):
        run(package, "--install", "--destdir", tmp_path)
    assert run(tmp_path / "usr/local/sbin/pbs_server", "--version")


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("apt-get"), reason="needs Debian's root")
def test_an_installed_copy_installs_one_machine_from_a_new_site_directory(programs, tmp_path):
    # The inventory is the one that init wrote; only the connection leads to a test host.
    run(programs / "torsion", "init", tmp_path)
    elsewhere = json.dumps({**CONNECTION, "ansible_host": Host("head").address})

    def site(*arguments, check=True):
        options = {"cwd": tmp_path, "programs": programs, "env": ENVIRONMENT, "check": check}
        return playbook("site.yml", f"--extra-vars={elsewhere}", *arguments, **options)

    # Debian 13 has another Python than ours, so its libraries are downloaded.
    lab.up({Host("head"): "trixie"}, str(tmp_path))
    try:
        on("head", "mv /run/systemd/system /run/systemd/hidden")
        refused = site(check=False)
        on("head", "mv /run/systemd/hidden /run/systemd/system")
        assert "torsion local up" in " ".join(refused.stdout.split())
        assert refused.returncode != 0
        assert not changed_hosts(refused)

        assert changed_hosts(site("--check", "--diff")) == {"localhost"}
        on("head", "test ! -e /etc/torsion -a ! -e /opt/torsion")
        assert not (tmp_path / "inventory/.secrets").exists()

        installed = site("--diff").stdout
        assert "localhost: ok" in installed
        assert on("head", "cat /etc/torsion/secrets/host").stdout.strip() not in installed

        (tmp_path / "password").write_text("open sesame")
        vault = f"--vault-password-file={tmp_path / 'password'}"
        secret = tmp_path / "inventory/.secrets/localhost"
        run(programs / "ansible-vault", "encrypt", vault, secret, stdin=subprocess.DEVNULL)
        assert not changed_hosts(site(vault))
    finally:
        lab.destroy(str(tmp_path))
