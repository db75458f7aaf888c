"""upgrade and rollback, to a copy of this checkout that calls itself the next version."""

import pytest

from tests.support.cluster import until
from tests.support.lab import changed_hosts, on
from tests.support.operating import (
    NEXT,
    daemons,
    edit,
    next_version_in,
    out_of_service,
    spanning,
    switched_off,
)

HOSTS = ("head", "node1", "node2", "node3")


@pytest.fixture
def next_version(tmp_path):
    return next_version_in(tmp_path)


def upgraded():
    """The hosts whose daemons all run the next version. None may run a mixture."""
    hosts = set()
    for host in HOSTS:
        pids = [pid for (_, unit), pid in daemons(host).items() if unit != "torsion-redis"]
        lines = on(
            host, f"ps -o args= {' '.join(pids)}; grep new /etc/torsion/*.toml || echo"
        ).stdout
        (is_next,) = {f"/{NEXT}-" in line or line == "new = 1" for line in lines.splitlines()}
        hosts |= {host} if is_next else set()
    return hosts


def test_adjacent_versions_work_together_and_there_is_a_way_back(site, node3, steady, next_version):
    later = {"PYTHONPATH": str(next_version)}
    on("head", "pbsnodes -o -N 'bad fan' node2")
    assert changed_hosts(site.foretell("upgrade", env=later)) == set(HOSTS)

    with switched_off("node3"):
        run = site.play("upgrade", env=later, check=False)
    assert (run.returncode, "Still on the old version: node3" in run.words) == (4, True)
    assert all(words in run.words for words in ("wrote ", "node1: ok", "node2: ok"))
    until(lambda: set(out_of_service()) == {"node2"})
    on("head", "pbsnodes -c -N '' node2")
    assert upgraded() == {"head", "node1", "node2"}
    assert spanning("node1", "node3") == spanning("node3", "node1") == {"node1", "node3"}

    site.foretell("rollback", env=later)
    site.play("rollback", "--limit=head", env=later)
    assert upgraded() == {"node1", "node2"}
    assert spanning("node1", "node3") == {"node1", "node3"}
    site.play("rollback", env=later)
    assert upgraded() == set()
    assert not changed_hosts(site.play("rollback"))


def test_a_version_that_fails_its_test_goes_no_further_than_one_node(
    site, node3, steady, next_version
):
    edit(
        next_version / "torsion/admin/host/smoke_test.py",
        '("/bin/true",)',
        '("/bin/false",) if self.offline and nodes == ("node2",) else ("/bin/true",)',
    )
    run = site.play("upgrade", env={"PYTHONPATH": str(next_version)}, batch=1, check=False)

    assert (run.returncode, "node2: FAILED" in run.words) == (2, True)
    assert upgraded() == {"head", "node1"}
    assert not out_of_service()
    site.play("rollback")
    assert upgraded() == set()
