"""Nodes, queues, load and metrics."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.cluster import until
from tests.support.paths import CHECKOUT
from torsion.web.stats.load_history import PERIODS, POINTS, LoadHistory

RULES = CHECKOUT / "examples/prometheus/alerts.yml"
DASHBOARD = CHECKOUT / "examples/grafana/torsion.json"
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is missing")


def promtool(*words, **options):
    result = subprocess.run(["promtool", *words], capture_output=True, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


def metrics(web):
    families = text_string_to_metric_families(web.send("GET", "/metrics").content.decode())
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_nodes_queues_and_metrics_agree_with_the_commands(cluster, web, client):
    cluster.run("pbsnodes", "-o", "-N", "new disk", "node2")
    cluster.submit("true", "-h", "-t", "1-5")
    assert [(node.state, node.note) for node in client.nodes()] == [
        ("idle", ""),
        ("offline", "new disk"),
    ]
    assert [(queue.name, queue.default, queue.held) for queue in client.queues()] == [
        ("batch", True, 5)
    ]
    now = client.load().current
    assert (now.cores, now.cores_in_service, now.held) == (8, 4, 5)
    assert metrics(web).items() >= {
        (("torsion_nodes", "offline"), 1),
        (("torsion_nodes", "down"), 0),
        (("torsion_cores", "out_of_service"), 4),
        (("torsion_jobs", "batch", "held"), 5),
        (("torsion_scheduler_up",), 1),
        (("torsion_node_in_service", "node2"), 0),
        (("torsion_node_cores", "node1", "idle"), 4),
        (("torsion_queue_longest_wait_seconds", "batch"), 0),
    }


def test_the_rules_the_dashboard_and_the_manual_name_metrics_that_exist(cluster, web):
    job_id = cluster.submit("sleep 600", "-l", "nodes=1:ppn=3")
    user = cluster.wait(job_id, "R")["Job_Owner"].partition("@")[0]
    found = metrics(web)
    cluster.run("qdel", job_id)
    assert found["torsion_user_cores", user] == found["torsion_queue_cores", "batch"] == 3
    assert found["torsion_user_jobs", "running", user] == 1
    assert found["torsion_wait_seconds_count", "batch"] == 1
    exported = {key[0] for key in found}
    for path in (RULES, DASHBOARD):
        assert set() < set(re.findall(r"\btorsion_(?!web)\w+", path.read_text())) <= exported
    manual = (CHECKOUT / "docs/operators/monitoring.md").read_text()
    families = {re.sub("_(bucket|count|sum)$", "", name) for name in exported}
    assert [name for name in families if f"`{name}`" not in manual] == []


@pytest.mark.slow
@needs_promtool
def test_promtool_accepts_every_query_of_the_dashboard(tmp_path):
    panels = json.loads(DASHBOARD.read_text().replace("$__rate_interval", "5m"))["panels"]
    rules = [{"record": f"p{x['id']}", "expr": x["targets"][0]["expr"]} for x in panels]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules")


@pytest.mark.slow
@needs_promtool
def test_promtool_accepts_the_metrics_and_the_alerts_fire_when_they_should(web):
    promtool("check", "metrics", input=web.send("GET", "/metrics").content)
    promtool("check", "rules", RULES)
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))


def test_the_history_of_load_is_bounded_averaged_and_kept(tmp_path):
    history, end = LoadHistory(tmp_path / "load"), 2 * 86400
    for at in range(0, end, 10):
        history.add(at, {"running": at % 20})
    history.save()
    again = LoadHistory(tmp_path / "load")
    assert all(0 < len(again.points(period, end)) <= POINTS for period in PERIODS)
    assert [point.values["running"] for point in again.points("hour", end)[-2:]] == [0, 10]
    assert again.points("day", end)[-1].values["running"] == pytest.approx(5)
    assert again.points("hour", end + 3600) == []


def test_a_clock_set_back_or_a_damaged_file_does_the_history_no_harm(tmp_path):
    (tmp_path / "load").write_bytes(b"\x81")
    history = LoadHistory(tmp_path / "load")
    for at in (100, 200, 300, 150):
        history.add(at, {"running": 1})
    assert [point.at for point in history.points("hour", 150)] == [100, 150]


@pytest.mark.slow
def test_the_daemon_measures_the_load_by_itself(client):
    assert until(lambda: client.load().points)[-1].cores == 8
