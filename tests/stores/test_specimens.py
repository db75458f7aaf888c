import json
import os
import shutil

import pytest

from tests.stores.specimen import HERE, shell
from tests.support.cluster import TORSION, until
from tests.support.packing import eager_server, unpack
from tests.support.store import redis_call
from torsion.bus.store import commit_marks, store_format

# The first is the first release's. The second has the fields that were added before packs were.
SPECIMENS = ("format-1", pytest.param("format-1-later", marks=pytest.mark.slow), "format-2")


def test_the_latest_format_has_a_specimen():
    assert f"format-{max(store_format.CURRENT, store_format.PACKED)}" in SPECIMENS


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_store_of_each_format_opens_whole_and_stays_so_in_the_other_form(start_cluster, name):
    def check_views():
        for command, seen in views.items():
            shown = shell(cluster, command).splitlines()
            assert [line for line in seen if line not in shown] == [], command
        assert "upgrade" in shell(cluster, "showres")
        assert "laptop" in cluster.run(*TORSION, "token", "list", "--user", "root").stdout

    def check_that_jobs_run():
        assert cluster.submit("true") == f"{8 if name == 'format-1' else 10}.localhost"
        if os.geteuid() == 0:  # whose jobs they are
            cluster.run("qrls", "4")
            assert [cluster.wait(job)["exit_status"] for job in "45"] == ["5", "0"]

    specimen, cluster = HERE / name, start_cluster()
    views = json.loads((specimen / "seen.json").read_text("utf-8"))
    cluster.down()
    shutil.rmtree(cluster.dir / "redis/appendonlydir")
    shutil.copytree(specimen / "appendonlydir", cluster.dir / "redis/appendonlydir")
    for mark in cluster.dir.rglob(commit_marks.FILE_NAME):  # of the store that was there
        mark.unlink()
    cluster.up()
    check_views()

    if name == "format-2":
        assert unpack(cluster, cluster.dir / "server/torsion.toml").startswith("unpacked")
        assert redis_call(cluster, "GET", "format") == b"1"
        check_views()
        check_that_jobs_run()
        return
    with eager_server(cluster):
        until(lambda: not redis_call(cluster, "HEXISTS", "table:jobs", 4))
        assert redis_call(cluster, "GET", "format") == b"2"
        check_views()
        check_that_jobs_run()
