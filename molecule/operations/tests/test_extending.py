"""A site's own playbook, hooks and template, and the roles' tags."""

import json
import shutil

from tests.support.lab import changed_hosts, on, playbook, wait_for
from tests.support.operating import Gated, out_of_service, plain_environment, settings


def own_task(site, module, *arguments, check=True, **options):
    """Runs a playbook that has this one task, and no role."""
    task = {f"torsion.cluster.{module}": options, "delegate_to": "head"}
    play = {"hosts": "node1", "become": True, "gather_facts": False, "tasks": [task]}
    path = site.folder.parent / "own.yml"
    path.write_text(json.dumps([play]))
    return playbook(path, *arguments, cwd=site.folder, env=plain_environment(), check=check)


def change(site, module, **options):
    """A dry run predicts the change without making it, and a repeat makes none."""
    before = settings()
    assert changed_hosts(own_task(site, module, "--check", **options))
    assert settings() == before
    assert changed_hosts(own_task(site, module, **options))
    assert not changed_hosts(own_task(site, module, **options))


def refusal(site, module, **options):
    result = own_task(site, module, check=False, **options)
    assert result.returncode == 2
    return " ".join(result.stdout.split())


def test_a_sites_playbook_takes_a_node_offline_and_back(site):
    running = Gated("-l nodes=node1")
    wait_for(running.id, "R")
    assert "did you mean node1?" in refusal(site, "pbs_node", name="nod1", state="offline")
    change(site, "pbs_node", name="Node1.lab", state="offline", reason="firmware")
    assert "firmware" in out_of_service()["node1"]
    assert running.id in own_task(site, "pbs_node_info", "-v").stdout
    assert running.id in refusal(site, "pbs_node", name="node1", state="offline", wait=1)
    running.finish()
    change(site, "pbs_node", name="node1", state="online")
    assert not out_of_service()

    on("head", "pbsnodes -o -N 'bad fan' node1")
    assert "stays offline (bad fan)" in refusal(site, "pbs_node", name="node1", state="online")
    on("head", "pbsnodes -c -N '' node1")


def test_a_sites_playbook_sets_attributes_of_a_queue_and_the_server(site):
    before = settings()
    limits = {"resources_max": {"walltime": "0:30:00"}, "acl_users": ["alice", "bob"]}
    change(site, "pbs_queue", name="course", attributes=limits)
    change(site, "pbs_server", attributes={"max_user_run": 7})
    assert {
        "set queue course resources_max.walltime = 00:30:00",
        "set server max_user_run = 7",
    } <= set(settings())
    own_task(site, "pbs_queue", name="course", state="absent")
    own_task(site, "pbs_server", attributes={"max_user_run": None})
    assert settings() == before


def test_hooks_run_and_a_tag_applies_a_sites_template_with_its_own_variable(site):
    hooks, templates = site.folder / "hooks", site.folder / "templates"
    hooks.mkdir()
    templates.mkdir()
    try:
        for name in ("pre", "post"):
            tasks = [
                {"shell": f"grep -c 'rack 7' /var/spool/torque/mom_priv/config >/run/{name}; true"}
            ]
            play = {"hosts": "node1", "become": True, "gather_facts": False, "tasks": tasks}
            (hooks / f"{name}.yml").write_text(json.dumps([play]))
        text = '{% include "torsion/mom_config.j2" %}\n# rack {{ rack | default("unknown") }}\n'
        (templates / "mom_config.j2").write_text(text)
        with site.editing() as inventory:
            inventory["pbs_nodes"]["hosts"]["node1"]["rack"] = 7

        run = site.play("site", "--tags=pre_hook,mom,post_hook")

        assert "head" not in changed_hosts(run)
        assert on("node1", "cat /run/pre /run/post").stdout.split() == ["0", "1"]
        assert "rack unknown" in on("node2", "cat /var/spool/torque/mom_priv/config").stdout
    finally:
        shutil.rmtree(hooks)
        shutil.rmtree(templates)
        with site.editing() as inventory:
            inventory["pbs_nodes"]["hosts"]["node1"].pop("rack", None)
        site.play("site", "--tags=mom")
