import json
import os
import shutil

import pytest

from tests.stores.specimen import HERE, shell
from tests.support.cluster import TORSION
from torsion.bus.store import store_format


@pytest.mark.parametrize("version", range(1, store_format.CURRENT + 1))
def test_a_store_of_each_format_opens_whole(start_cluster, version):
    specimen, cluster = HERE / f"format-{version}", start_cluster()
    cluster.down()
    shutil.rmtree(cluster.dir / "redis/appendonlydir")
    shutil.copytree(specimen / "appendonlydir", cluster.dir / "redis/appendonlydir")
    cluster.up()

    for command, seen in json.loads((specimen / "seen.json").read_text("utf-8")).items():
        shown = shell(cluster, command).splitlines()
        assert [line for line in seen if line not in shown] == [], command
    assert "upgrade" in shell(cluster, "showres")
    assert "laptop" in cluster.run(*TORSION, "token", "list", "--user", "root").stdout
    assert cluster.submit("true") == "8.localhost"
    if os.geteuid() == 0:  # whose jobs they are
        cluster.run("qrls", "4")
        assert [cluster.wait(job)["exit_status"] for job in "45"] == ["5", "0"]
