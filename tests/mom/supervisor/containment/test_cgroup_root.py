from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment.cgroup_root import remove_unused


def test_zeros_that_a_power_cut_left_in_the_list_of_cgroups_are_dropped(tmp_path):
    listing, unused = tmp_path / "mom_priv/.cgroups", tmp_path / "torsion-node1-7"
    listing.parent.mkdir()
    unused.mkdir()
    line = f"{kernel.BOOT} {unused.stat().st_ino} {unused}\n".encode()
    listing.write_bytes(line[:-5] + bytes(500) + line + bytes(500))

    remove_unused(str(tmp_path))

    assert not unused.exists()
    assert listing.read_bytes() == b""
