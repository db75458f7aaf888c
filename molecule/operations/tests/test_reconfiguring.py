"""reconfigure."""

import pytest

from tests.support.lab import changed_hosts, job, on, wait_for
from tests.support.operating import SSH, Gated, daemons, files_on, settings, switched_off

CAROL = {"uid": 2003}


@pytest.fixture(autouse=True)
def _as_before(site, node3):
    text = site.inventory.read_text()
    yield
    site.inventory.write_text(text)
    site.play("reconfigure")


def web_status(token):
    request = (
        "import http.client, ssl;"
        "context = ssl.create_default_context(cafile='/etc/torsion/web-ca.crt');"
        "web = http.client.HTTPSConnection('head.lab', 8443, context=context);"
        f"web.request('GET', '/api/v1/jobs', headers={{'Authorization': 'Bearer {token}'}});"
        "print(web.getresponse().status)"
    )
    return int(on("head", f'python3 -c "{request}"').stdout)


def test_queues_change_live_and_jobs_numbers_and_offline_nodes_are_left_alone(site, steady):
    before = daemons("head", "node1")
    on("head", "qmgr -c 'set queue batch Priority = 99'; pbsnodes -o node3")
    with site.editing() as inventory:
        cluster = inventory["all"]["vars"]
        cluster["pbs_queues"] = {"batch": {"Priority": 10}, "short": {"max_running": 3}}
        cluster["pbs_server_attributes"]["next_job_number"] = 1
        inventory["pbs_nodes"]["hosts"]["node1"]["pbs_properties"] = ["fast"]

    foretold = site.foretell("reconfigure")
    run = site.play("reconfigure")

    for line in ("queue short: created", "Priority = 10 (was 99)", "steady has left the inventory"):
        assert line in foretold.words
        assert line in run.words
    assert "node1" not in run.stdout.partition("PLAY RECAP")[2], "only the head is contacted"
    assert "node3" in on("head", "pbsnodes -l offline; pbsnodes -c node3").stdout
    assert daemons("head", "node1") == before
    fresh = Gated("-q short -l nodes=1:fast")
    fresh.finish()
    assert int(fresh.id.partition(".")[0]) > int(steady[1].id.partition(".")[0])


def test_a_change_that_only_an_install_applies_is_named_until_it_is_applied(site):
    text = site.inventory.read_text()
    with site.editing() as inventory:
        inventory["pbs_nodes"]["hosts"]["node1"]["pbs_mom_config"] = {"tmpdir": "/srv"}
        inventory["all"]["vars"]["pbs_queues"]["batch"]["Priority"] = 11
    run = site.play("reconfigure", check=False)
    assert (run.returncode, "pbs_mom_config (on node1). Run site.yml" in run.words) == (2, True)
    assert "Priority = 11" in on("head", "qmgr -c 'p q batch'").stdout

    site.play("site", "--limit=node1")
    assert "site.yml" not in site.play("reconfigure").words
    assert "/srv/[0-9]*.head*" in on("node1", "systemd-tmpfiles --cat-config").stdout
    site.inventory.write_text(text)
    site.play("site", "--limit=node1")


def test_a_script_that_leaves_the_inventory_leaves_the_node_and_the_sites_own_stay(site, tmp_path):
    text, folder = site.inventory.read_text(), "/var/spool/torque/mom_priv"
    (script := tmp_path / "script").write_text("#!/bin/sh\n")
    on("node1", f"install /bin/true {folder}/epilogue.user")
    with site.editing() as inventory:
        inventory["pbs_nodes"]["hosts"]["node1"]["pbs_mom_scripts"] = {"prologue": str(script)}
    site.play("site", "--limit=node1")
    on("node1", f"test -x {folder}/prologue")
    site.inventory.write_text(text)
    site.play("site", "--limit=node1")
    on("node1", f"test ! -e {folder}/prologue && rm {folder}/epilogue.user")


def test_a_head_that_is_to_compute_is_sent_to_the_playbook_that_can_do_it(site):
    assert "Next: ansible-playbook site.yml" in site.torsion("node", "add", "head")
    assert "pbs_nodes (on head)" in site.refused("add_node")


@pytest.mark.parametrize("fault", ["on a host", "in the server"])
def test_one_fault_stops_every_change(site, steady, fault):
    on("node2", "id taken || useradd --uid 2050 taken")
    with site.editing() as inventory:
        cluster = inventory["all"]["vars"]
        cluster["pbs_queues"]["short"] = {"Priority": 1}
        cluster["pbs_users"]["dave"] = {"uid": 2050 if fault == "on a host" else 2051}
        if fault == "in the server":  # jobs are running in it
            cluster["pbs_queues"]["steady"] = {"route_destinations": "batch"}
    before = settings(), files_on("head"), files_on("node1")
    said = site.refused("reconfigure")
    assert ("uid 2050 is taken's" if fault == "on a host" else "cannot route") in said
    assert (settings(), files_on("head"), files_on("node1")) == before


def test_a_removed_user_loses_access_and_keeps_their_files_past_a_dead_node(site, steady):
    with site.editing() as inventory:
        inventory["all"]["vars"]["pbs_users"]["carol"] = CAROL
    site.play("reconfigure")
    assert Gated("-l nodes=node2", "carol", then="id -un | tee thesis").finish() == "carol\n"
    token = on("head", "torsion token create", "carol").stdout.strip()
    assert web_status(token) == 200
    waiting = Gated("-a 203512010000", "carol")
    wait_for(waiting.id, "W")

    with site.editing() as inventory:
        del inventory["all"]["vars"]["pbs_users"]["carol"]
    assert "+DenyUsers carol" in site.foretell("reconfigure").stdout
    with switched_off("node3"):
        run = site.play("reconfigure", check=False)
    assert (run.returncode, "as they were on node3" in run.words) == (4, True)
    assert changed_hosts(site.play("reconfigure", "--limit=node3")) == {"node3"}

    for host in ("head", "node2", "node3"):
        assert "Permission denied" in on("node1", f"{SSH} {host} true", "carol", False).stderr
    assert "removed" in on("head", "echo true | qsub", "carol", check=False).stderr
    assert web_status(token) == 401
    assert job(waiting.id)["Hold_Types"] == "o"
    on("head", f"qdel {waiting.id}")
    assert on("head", "cat ~carol/thesis; stat -c %U ~carol/thesis").stdout == "carol\ncarol\n"
