"""drain and resume."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.cluster import until
from tests.support.lab import job, on, playbook, wait_for
from tests.support.operating import Gated, out_of_service, plain_environment, switched_off

CHECKOUT = Path(__file__).parents[3]


def test_drain_waits_for_jobs_and_resume_returns_only_what_it_took(site, node3, steady):
    assert "no node or group node9" in site.refused("drain", nodes="node9")
    last = Gated("-l nodes=node3")
    wait_for(last.id, "R")
    assert "node3 takes no more jobs" in site.foretell("drain", nodes="Node3.lab").words
    impatient = site.play("drain", nodes="node3", reason="new disk", wait=1, check=False)
    assert (impatient.returncode, last.id in impatient.words) == (2, True)
    assert "new disk" in out_of_service()["node3"]
    later = Gated("-l nodes=node3")

    with ThreadPoolExecutor() as pool:
        draining = pool.submit(site.play, "drain", nodes="node3")
        last.finish()
        draining.result()
    assert job(later.id)["job_state"] == "Q"

    on("head", "pbsnodes -o -N 'bad fan' node2")
    by_path = f"--inventory={site.inventory}", "playbooks/drain.yml"
    playbook(
        *by_path, "-etorsion_nodes=all", "-etorsion_wait=0", cwd=CHECKOUT, env=plain_environment()
    )
    assert set(out_of_service()) == {"node1", "node2", "node3"}
    assert "node2 stays offline (bad fan)" in site.play("resume").words
    assert set(out_of_service()) == {"node2"}
    on("head", "pbsnodes -c -N '' node2")
    later.finish()


def test_a_slip_ends_no_job_and_a_forced_drain_names_itself_in_those_it_ends(site, node3, steady):
    again, once = (Gated(f"-l nodes=node3 -r {flag}") for flag in "yn")
    for each in (again, once):
        wait_for(each.id, "R")
    assert "did you mean torsion_nodes?" in site.refused("drain", node="node3", force=True)
    assert "torsion_nodes=all" in site.refused("drain", force=True)
    assert not out_of_service()

    site.play("drain", nodes="node3", force=True, reason="new disk")

    cause = "the playbook drain emptied its node (new disk)"
    assert cause in wait_for(once.id)["comment"]
    assert cause in on("head", f"tracejob {again.id}").stdout
    assert (job(again.id)["job_state"], set(out_of_service())) == ("Q", {"node3"})
    on("head", f"qdel {again.id}")
    site.play("resume")


def test_nodes_reboot_in_turn_each_after_its_jobs(site, node3):
    def rebooted():
        asked = {name: on(name, "test -e /run/before", check=False) for name in nodes}
        return {name for name, answer in asked.items() if answer.returncode == 1}

    nodes = ("node1", "node2", "node3")
    for name in nodes:
        on(name, "touch /run/before")
    on("head", "pbsnodes -o -N 'bad fan' node3")
    running = Gated("-q steady -l nodes=node2", "bob")
    wait_for(running.id, "R")
    queued = Gated("-q steady", "bob")
    queued.let_go()
    site.foretell("resume", nodes="all", reboot=True)

    with ThreadPoolExecutor() as pool:
        rolling = pool.submit(site.play, "resume", nodes="all", reboot=True)
        until(lambda: rolling.done() or "node2" in out_of_service(), 300)
        assert (rebooted(), set(out_of_service())) == ({"node1"}, {"node2", "node3"})
        running.finish()
        assert "node2: ok" in rolling.result().stdout

    queued.finish()
    assert (rebooted(), set(out_of_service())) == ({"node1", "node2"}, {"node3"})
    on("head", "pbsnodes -c -N '' node3")


def test_a_dead_node_stops_no_rolling_reboot(site, node3):
    with switched_off("node3"):
        run = site.play("resume", nodes="node3,node1.lab", reboot=True, check=False)
    assert (run.returncode, "node1: ok" in run.stdout) == (4, True)
    until(lambda: not out_of_service())
