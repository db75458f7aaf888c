"""The collection is documented, its generated files are current, and its roles stand apart."""

import json
import re
import subprocess
import sys
from functools import cache

import pytest
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ruamel.yaml import YAML

import torsion
from scripts.generate_ansible_docs import HOST_ROLES, generated_files
from tests.support.paths import CHECKOUT
from torsion.admin.controller.inventory.loading import load
from torsion.admin.controller.inventory.variable_table import CLUSTER_WIDE, PER_HOST
from torsion.admin.controller.inventory.variables import INSTALLING_ROLES
from torsion.admin.controller.site.templates import COLLECTION

TABLE = (*PER_HOST, *CLUSTER_WIDE)


def ansible(*arguments):
    argv = [sys.executable, "-m", "ansible", *arguments]
    done = subprocess.run(argv, cwd=CHECKOUT, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@cache
def task_listing(playbook):
    return ansible("playbook", "--list-tasks", f"torsion.cluster.{playbook}")


def site_with(directory, variables):
    groups = {group: {"hosts": {"head": None}} for group in ("pbs_servers", "pbs_nodes")}
    path = directory / "hosts.json"
    path.write_text(json.dumps(groups | {"all": {"vars": {"pbs_np": 1, **variables}}}))
    return load([str(path)]).site


def test_the_generated_specs_and_pages_are_current():
    stale = [path for path, text in generated_files().items() if path.read_text() != text]
    assert not stale, "run scripts/generate_ansible_docs.py"


def test_the_reference_describes_exactly_the_variables_that_exist():
    page = (CHECKOUT / "docs/reference/inventory.md").read_text()
    described = set(re.findall(r"^\| `(pbs_\w+)`", page, re.MULTILINE))
    assert described == {each.name for each in TABLE} | {"pbs_servers", "pbs_nodes", "pbs_clients"}


def test_the_documented_defaults_are_those_that_apply(tmp_path):
    defaults = {each.name: each.default for each in TABLE if each.default is not None}
    assert site_with(tmp_path, defaults) == site_with(tmp_path, {})


def test_no_argument_spec_refuses_a_spelling_that_the_inventory_accepts(tmp_path):
    variables = {
        "pbs_np": " 04",
        "pbs_web": "Y",
        "pbs_chrony": 1,
        "pbs_mpi": "openmpi, mpich",
        "pbs_properties": 2024,
        "pbs_packages": None,
        "pbs_mom_config": None,
        "pbs_users": [{"name": "alice", "uid": 2001}],
        "pbs_queues": [{"name": "batch"}],
    }
    site_with(tmp_path, variables)
    for role in HOST_ROLES:
        spec = YAML(typ="safe").load(CHECKOUT / f"roles/{role}/meta/argument_specs.yml")
        options = spec["argument_specs"]["main"]["options"]
        given = {name: {} for name in options if name.startswith("torsion_")}
        given |= {name: value for name, value in variables.items() if name in options}
        assert ArgumentSpecValidator(options).validate(given).error_messages == []


def test_every_module_has_examples_and_says_what_it_returns():
    paths = sorted(CHECKOUT.glob("plugins/modules/*.py"))
    docs = json.loads(ansible("doc", "--json", *(f"torsion.cluster.{path.stem}" for path in paths)))
    for path in paths:
        name = f"torsion.cluster.{path.stem}"
        assert f"{name}:" in docs[name]["examples"]
        assert "\nRETURN = " in path.read_text()
        assert not {"step", "do"} & set(docs[name]["doc"].get("options", ()))
    assert {path.name for path in CHECKOUT.glob("plugins/action/*.py")} <= {
        path.name for path in paths
    }


def test_a_registered_result_is_read_only_by_its_own_role():
    owners = {
        path: "".join(each.read_text() for each in path.glob("*/*.yml"))
        for path in CHECKOUT.glob("roles/*/")
    }
    owners |= {
        path: path.read_text()
        for path in (*CHECKOUT.glob("playbooks/*.yml"), *CHECKOUT.glob("plugins/*/*.py"))
    }
    for role in CHECKOUT.glob("roles/*/"):
        for name in re.findall(r"register: (\w+)", owners[role]):
            assert name.startswith(f"{role.name}_")
            used = rf"\b{name}\b(?!\()"
            assert [path for path, text in owners.items() if re.search(used, text)] == [role]


def test_no_action_plugin_reads_a_fact_by_name():
    for path in (
        *CHECKOUT.glob("plugins/action/*.py"),
        *CHECKOUT.glob("plugins/plugin_utils/*.py"),
    ):
        assert not re.search(r"""\["torsion_\w+"\]""", path.read_text()), path


@pytest.mark.parametrize(
    ("playbook", "left_out"),
    [("site", set()), ("add_node", {"redis", "server", "scheduler", "queues", "web"})],
)
def test_each_host_role_runs_under_its_own_tag(playbook, left_out):
    tasks = re.findall(r"torsion\.cluster\.(\w+) : .*TAGS: \[(.*)\]", task_listing(playbook))
    assert {role for role, _ in tasks} & set(HOST_ROLES) == set(HOST_ROLES) - left_out
    for role, tags in tasks:
        assert role not in HOST_ROLES or {role, "membership"} & set(tags.split(", "))
    assert set(INSTALLING_ROLES) == set(HOST_ROLES) - {"queues", "smoke_test"}


def test_the_collection_has_the_packages_version():
    assert YAML(typ="safe").load(COLLECTION / "galaxy.yml")["version"] == torsion.__version__


def test_only_the_adapter_uses_ansibles_private_api():
    private = re.compile(
        r"ansible\._internal|\.raw_get\(|\._vault\b|\._subset\b|_expand_hostpattern"
    )
    paths = (*CHECKOUT.glob("daemons/torsion/**/*.py"), *CHECKOUT.glob("plugins/*/*.py"))
    assert [path.name for path in paths if private.search(path.read_text())] == [
        "ansible_internals.py"
    ]


@pytest.mark.parametrize("playbook", ["site", "add_node", "restore"])
def test_no_local_account_is_made_before_the_host_knows_the_directorys(playbook):
    listing = task_listing(playbook)
    assert listing.index("cluster.site_services : ") < listing.index("Create groups and accounts")
