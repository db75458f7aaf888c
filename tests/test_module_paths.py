"""Each module that is named in a string exists. No linter notices when such a module moves."""

import pkgutil
import re
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest

from torsion.admin.controller.packages.parts import PARTS
from torsion.commands.framework.registry import all_commands
from torsion.commands.programs import MODULES, Program

CHECKOUT = Path(__file__).parents[1]
PLACES = (
    "Makefile", "README.md", "pyproject.toml", "site.yml", ".github", "daemons/torsion", "docs",
    "examples", "molecule", "playbooks", "plugins", "roles", "scripts", "templates", "tests",
)  # fmt: skip
SUFFIXES = {"", ".j2", ".md", ".py", ".sh", ".toml", ".yml"}
# These name modules of another release, or of none.
EXEMPT = {
    Path(__file__),
    CHECKOUT / "tests/support/releases.py",
    CHECKOUT / "daemons/torsion/commands/programs.py",
}
# A temporary directory's pattern, a misspelt option, a variable's method and a placeholder.
NOT_MODULES = {"torsion.XXXXXXXX", "torsion.nodes", "torsion.containment", "NAME"}

_IMPORT = re.compile(r"^ *(from \S+ import|import) .*", re.MULTILINE)
_FILE_OR_KEY = r"(?:conf|exports|j2|key|pth|service|sh|token|toml|yml)\b"
_NAMED = re.compile(
    rf"(?<![\w./-])torsion\.(?!cluster\b|{_FILE_OR_KEY})[^\W\d]\w*(?:\.\w+)*(?::\w+)?"
)
_RUN = re.compile(r"""-m["',\s]+((?:torsion|tests)(?:\.\w+)+)""")
_LEAN = re.compile(r'lean_python\(\s*"([\w.]+)"')
_OF_COLLECTION = re.compile(r"(?<![\w./-])torsion\.cluster\.(\w+)")


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def can_run(module):
    """`python -m` on a module with no main block does nothing, and reports success."""
    try:
        spec = find_spec(module)
    except ImportError:
        return False
    if spec and spec.submodule_search_locations:
        return find_spec(f"{module}.__main__") is not None
    return spec is not None and '__name__ == "__main__"' in Path(spec.origin).read_text()


def is_in_collection(name):
    files = (f"playbooks/{name}.yml", f"roles/{name}", f"plugins/*/{name}.py")
    return any(any(CHECKOUT.glob(pattern)) for pattern in files)


def missing_in(text):
    text = _IMPORT.sub("", text)
    checks = (
        (_NAMED, exists),
        (_RUN, can_run),
        (_LEAN, lambda module: exists(f"{module}:main")),
        (_OF_COLLECTION, is_in_collection),
    )
    names = {name for pattern, holds in checks for name in pattern.findall(text) if not holds(name)}
    return names - NOT_MODULES


def test_every_module_that_a_file_names_exists():
    missing = {}
    for place in map(CHECKOUT.joinpath, PLACES):
        for path in (place, *place.rglob("*")):
            if path.is_file() and path.suffix in SUFFIXES and path not in EXEMPT:
                name = path.relative_to(CHECKOUT)
                if names := missing_in(path.read_text(errors="replace")):
                    missing[str(name)] = names
    assert missing == {}


@pytest.mark.parametrize(
    "text",
    [
        "ExecStartPre=-/opt/torsion/current/venv/bin/python -I -m torsion.bus.absent /data",
        'argv = [PYTHON, "-I", "-m", "torsion.bus"]',
        '"$(BIN)/python" -m tests.absent',
        "python -m tests.support.cluster",
        'lean_python("torsion.bus")',
        'pbs_mom = "torsion.mom.__main__:absent"',
        '"why": ("torsion.absent.why", "say why")',
        "- role: torsion.cluster.absent",
    ],
)
def test_each_way_to_name_a_missing_module_is_found(text):
    assert missing_in(text)


def test_each_program_that_a_relay_becomes_can_run():
    assert all(can_run(f"torsion.commands.{MODULES[program]}") for program in Program)


def test_the_registry_finds_each_command_that_is_installed():
    scripts = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["scripts"]
    relayed = {name for name, target in scripts.items() if target == scripts["qsub"]}
    assert set(all_commands()) == relayed


def test_the_packages_hold_folders_and_programs_that_exist():
    for part in PARTS.values():
        for folder in part.directories:
            assert (CHECKOUT / "daemons/torsion" / folder).exists()
        for module in part.programs.values():
            assert exists(f"{module}:main"), module


@pytest.mark.parametrize(
    "module", ["admin.chores", "admin.chores.accounts", "bus.launch", "bus.torn_log"]
)
def test_what_the_previous_releases_units_and_playbooks_run_is_still_there(module):
    assert can_run(f"torsion.{module}")
