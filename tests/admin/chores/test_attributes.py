"""What the modules pbs_queue and pbs_server do on a head, on a local cluster."""

import json
import sys

import pytest


@pytest.fixture
def send(cluster):
    def send(**request):
        argv = sys.executable, "-m", "torsion.admin.chores.attributes"
        return json.loads(cluster.run(*argv, input=json.dumps(request)).stdout)

    return send


@pytest.fixture
def change(cluster, send):
    """Checks that a dry run predicts the change without making it, and that a repeat makes none."""

    def change(**request):
        before = cluster.qmgr("print server")
        predicted = send(**request, dry_run=True)
        assert cluster.qmgr("print server") == before
        done = send(**request)
        assert done["changes"] == predicted["changes"] != []
        assert send(**request)["changes"] == send(**request, dry_run=True)["changes"] == []
        return done["attributes"]

    return change


def test_a_queue_is_created_changed_and_deleted(cluster, change):
    created = change(queue="course", attributes={"resources_max.walltime": "1800", "priority": "9"})
    assert (created["resources_max.walltime"], created["enabled"]) == ("00:30:00", "True")
    changed = change(queue="course", attributes={"Priority": None, "enabled": "no"})
    assert ("Priority" in changed, changed["enabled"], changed["started"]) == (
        False,
        "False",
        "True",
    )
    change(queue="course", present=False)
    assert "course" not in cluster.qmgr("print server")


def test_a_server_attribute_is_set_and_unset(change):
    assert change(attributes={"max_user_run": "7"})["max_user_run"] == "7"
    assert "max_user_run" not in change(attributes={"max_user_run": None})


@pytest.mark.parametrize("dry_run", [True, False])
def test_one_bad_attribute_changes_nothing(cluster, send, dry_run):
    result = send(queue="typo", attributes={"max_user_run": "1", "Priorty": "1"}, dry_run=dry_run)
    assert "did you mean Priority" in result["refusal"]
    assert "typo" not in cluster.qmgr("print server")
