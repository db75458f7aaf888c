"""Preemption and standing reservations go from the inventory to the server and back."""

from tests.admin.head.drift.test_diff_and_capture import QUEUES_FILE, lab  # noqa: F401

SETTINGS = """\
pbs_queues:
  owners: {preempts: [spare]}
  spare: {preempt_mode: Suspend, preempt_signal: usr1, preempt_grace_time: 120}
pbs_reservations:
  class:
    days: [Thursday, tue]
    start_time: "14:00"
    last_day: 2999-01-31
    groups: [students]
    nodes: node[1-2]
"""


def test_the_settings_make_the_round_trip(lab, cluster):  # noqa: F811
    lab.write(SETTINGS, QUEUES_FILE)
    lab.apply_to(cluster)
    assert lab.torsion("diff") == (0, "", "")
    assert "Nodes: node1 node2\n" in cluster.run("showres", "-n").stdout

    cluster.qmgr("set reservation class start_time = 15:30\nset queue spare preempt_mode = cancel")
    assert "class start_time: inventory 14:00, server 15:30" in lab.torsion("diff").out
    lab.do("capture")
    lab.apply_to(cluster)
    assert lab.torsion("diff") == (0, "", "")
    assert "at 15:30" in cluster.run("showres").stdout
