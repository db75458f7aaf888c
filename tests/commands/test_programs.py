"""A relay can run every program that a trqauthd of this or the previous release names."""

from torsion.commands.programs import Program

RELEASED = (
    "cluster.qmgr_prompt node.interactive jobs.blocking node.pbsdsh node.launcher node.qpeek "
    "hpc.answers hpc.gathering hpc.waiting"
)


def test_every_released_name_is_still_a_program():
    assert {f"torsion.commands.{name}" for name in RELEASED.split()} <= set(Program)
