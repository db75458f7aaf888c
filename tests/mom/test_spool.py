"""The node's spool identifies itself across restarts."""

import subprocess

from torsion.mom.spool import Spool


def test_a_spool_keeps_its_id_until_its_records_are_wiped(tmp_path):
    def identity():
        spool = Spool(str(tmp_path))
        spool.prepare()
        return spool.identity()

    first = identity()
    assert identity() == first
    subprocess.run(["rm", "-r", tmp_path / "mom_priv/runs"], check=True)
    assert identity() not in ("", first)
