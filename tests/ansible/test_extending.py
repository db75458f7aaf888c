"""A site's hooks and templates. No host is contacted."""

import json
import subprocess
import sys

import jinja2
import pytest

from torsion.admin.controller.inventory.loading import load
from torsion.admin.controller.site.templates import Templates
from torsion.admin.layout import Layout

INVENTORY = """\
pbs_servers: {hosts: {head: {ansible_host: 192.0.2.1}}}
pbs_nodes:
  hosts:
    node1: {ansible_host: 192.0.2.2, disk: nvme, note: !unsafe "{{ kept }}"}
  vars: {pbs_np: 1, scratch: "/{{ disk | upper }}", site: somewhere}
"""


@pytest.fixture
def site(tmp_path):
    for name in ("inventory", "hooks", "templates"):
        (tmp_path / name).mkdir()
    (tmp_path / "inventory/hosts.yml").write_text(INVENTORY)
    return tmp_path


def list_tasks(site, playbook="site", inventory="inventory/hosts.yml"):
    argv = [sys.executable, "-m", "ansible", "playbook", "-i", inventory, "--list-tasks"]
    done = subprocess.run(
        [*argv, f"torsion.cluster.{playbook}"], cwd=site, input="", capture_output=True, text=True
    )
    return " ".join((done.stdout + done.stderr).split())


def write_hook(site, name, **play):
    (site / "hooks" / name).write_text(
        json.dumps([{"name": f"Own {name}", "hosts": "all", **play}])
    )


@pytest.mark.parametrize(
    ("playbook", "inventory"), [("site", "inventory/hosts.yml"), ("add_node", "inventory")]
)
def test_the_hooks_come_before_the_first_contact_and_after_the_smoke_test(
    site, playbook, inventory
):
    write_hook(site, "pre.yml")
    write_hook(site, "post.yaml")
    listing = list_tasks(site, playbook, inventory)
    order = (
        "cluster.inventory :",
        "Own pre.yml",
        "cluster.install_state :",
        "cluster.smoke_test :",
        "Own post.yaml",
    )
    assert sorted(order, key=listing.index) == list(order)


def test_a_hooks_role_is_not_mistaken_for_torsions_of_the_same_name(site):
    (site / "hooks/roles/chrony/tasks").mkdir(parents=True)
    (site / "hooks/roles/chrony/tasks/main.yml").write_text("- {name: Our clock, debug: }")
    write_hook(site, "pre.yml", roles=["chrony"])
    assert "chrony : Our clock" in list_tasks(site)


def test_a_hook_that_anyone_could_have_written_or_that_exists_twice_is_refused(site):
    write_hook(site, "pre.yml")
    (site / "hooks").chmod(0o777)
    assert "anyone may write" in list_tasks(site)
    write_hook(site, "pre.yaml")
    assert "keep one" in list_tasks(site)


def render(site, text):
    (site / "templates/mom_config.j2").write_text(text)
    inventory = load([str(site / "inventory/hosts.yml")])
    ours = {"site": inventory.site, "host": inventory.site.host("node1"), "layout": Layout()}
    return Templates("", [site / "templates"]).render_for(
        "mom_config.j2", inventory.hostvars, "node1", **ours
    )


def test_a_sites_template_sees_its_hosts_variables(site):
    text = "{{ scratch }} {{ note }} {{ inventory_hostname }} {{ groups.pbs_servers[0] }}"
    assert render(site, text) == "/NVME {{ kept }} node1 head"
    assert (
        render(site, "{{ hostvars.head.ansible_host }} {{ site.server_name }}") == "192.0.2.1 head"
    )
    with pytest.raises(jinja2.UndefinedError, match="scrach"):
        render(site, "{{ scrach }}")


def test_a_sites_template_can_add_to_the_one_that_it_replaces(site):
    lines = render(
        site, '{% include "torsion/mom_config.j2" %}\n$tmpdir {{ scratch }}\n'
    ).splitlines()
    assert (lines[1], lines[-1]) == ("$pbsserver head", "$tmpdir /NVME")
