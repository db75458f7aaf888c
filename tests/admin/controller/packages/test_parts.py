"""Each host gets the code that it runs and no more, and says where to run the rest."""

import subprocess

import pytest

from tests.support.packages import PYTHON, install, write_package
from torsion.admin.controller.packages.parts import PACKAGES, PARTS
from torsion.admin.definitions import TORSION

# The installed interpreter sees only what the package brought, and not this environment.
IMPORT_EVERY_MODULE = """
import importlib, pathlib, torsion
top = pathlib.Path(torsion.__file__).parent
for path in top.rglob("*.py"):
    words = path.relative_to(top.parent).with_suffix("").parts
    print(importlib.import_module(".".join(words).removesuffix(".__init__")).__name__)
"""
VERBS_OF = {
    "common": {"balance", "doctor", "test", "token", "web", "why"},
    "clients": {"report"},
    "server": {"diff", "heads", "simulate"},
}


@pytest.fixture(scope="module", params=PARTS)
def host(request, tmp_path_factory):
    """The name of a part, and the root of a host that has only it and the common part."""
    part, root = request.param, tmp_path_factory.mktemp("root")
    package = next(name for name, parts in PACKAGES.items() if part in parts)
    install(write_package(tmp_path_factory.mktemp("dist"), package), root, f"--parts={part}")
    return part, root


def run(*argv):
    return subprocess.run(argv, capture_output=True, text=True, cwd="/", env={})


def test_every_module_imports_with_only_its_own_part_and_the_common_one(host):
    _, root = host
    done = run(root / "opt/torsion/current/venv/bin/python", "-I", "-c", IMPORT_EVERY_MODULE)
    assert done.returncode == 0, done.stderr
    assert "torsion.admin.host.doctor.verb" in done.stdout.split()


def test_no_host_gets_the_controllers_code(host):
    part, root = host
    admin = root / f"opt/torsion/current/venv/lib/python{PYTHON}/site-packages/torsion/admin"
    assert not (admin / "controller").exists()
    assert (admin / "head").exists() == (admin / "chores").exists() == (part == "server")


def test_a_host_has_the_verbs_of_its_parts_and_says_where_the_others_run(host):
    part, root = host
    check = """
import pkgutil
from torsion.admin.definitions import TORSION
from torsion.admin.installed_code import require
for verb in TORSION.with_verbs():
    if verb.entry_point:
        try:
            require(verb.entry_point)
        except Exception as refusal:
            assert "; run it on " in str(refusal), refusal
        else:
            pkgutil.resolve_name(verb.entry_point)
            print(verb.name.split()[1])
"""
    done = run(root / "opt/torsion/current/venv/bin/python", "-I", "-c", check)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) == VERBS_OF["common"] | VERBS_OF.get(part, set())


@pytest.mark.parametrize("words", [("run", "all", "--", "true"), ("doctor", "-i", "hosts.yml")])
def test_what_needs_the_inventory_is_sent_to_the_controller(host, words):
    done = run(host[1] / "usr/local/bin/torsion", *words)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "is not installed on this host; run it on the controller" in done.stderr


def test_every_host_has_help_and_a_man_page_for_every_verb(host):
    local = host[1] / "usr/local"
    pages = {path.stem for path in (local / "share/man/man1").glob("torsion*") if path.is_file()}
    assert pages == {"torsion", *(f"torsion-{each.verb}" for each in TORSION.verbs)}
    assert (local / "share/bash-completion/completions/torsion").is_file()
    assert "--retry" in run(local / "bin/torsion", "rollout", "--help").stdout
