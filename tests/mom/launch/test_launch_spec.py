"""What a supervisor is given for a start order."""

import pytest

from tests.mom.orders import start
from torsion.formats.torque.mom_config import parse_mom_config
from torsion.model.job.run import Part
from torsion.mom.launch.launch_spec import launch_spec_of
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.supervisor.files.streams import Stream, route

PARTS = (Part("node1", (0, 1), gpus=(1,), ranks=2), Part("node2", (3,), gpus=(0, 2)))


def node_config(config="", host="node1"):
    return NodeConfig(host, "/pbs", parse_mom_config(config.encode(), "config"))


@pytest.mark.parametrize(
    ("config", "directory", "expected"),
    [
        ("", "/home/ana", Stream(b"/pbs/spool/1.head.OU", b"head:/home/ana/1.out")),
        ("$shared_dir /home", "/home/ana", Stream(b"/home/ana/1.out")),
        ("$shared_dir /home", "$HOME/runs", Stream(b"/home/ana/runs/1.out")),
        (
            "$shared_dir /home",
            "/homeless",
            Stream(b"/pbs/spool/1.head.OU", b"head:/homeless/1.out"),
        ),
        (
            "$shared_dir /home",
            "/home/../tmp",
            Stream(b"/pbs/spool/1.head.OU", b"head:/home/../tmp/1.out"),
        ),
        ("$usecp *.lab:/export /net", "/export/ana", Stream(b"/net/ana/1.out")),
        ("$usecp other:/data /data", "/data", Stream(b"/pbs/spool/1.head.OU", b"head:/data/1.out")),
        ("$spool_as_final_name true", "/data", Stream(b"/data/1.out")),
    ],
)
def test_output_is_written_in_place_only_on_shared_storage(config, directory, expected):
    spec = launch_spec_of(node_config(config), start(directory=directory, join="oe"))
    assert route(spec, {b"HOME": b"/home/ana"}) == [expected]


def test_a_sister_gets_the_lists_and_its_own_gpus_but_no_script():
    spec = launch_spec_of(node_config(host="node2"), start(script="secret", parts=PARTS))
    assert spec.files == {
        "/pbs/aux/1.head": b"node1\nnode1\nnode2\n",
        "/pbs/aux/1.headgpu": b"node1-gpu1\nnode2-gpu0\nnode2-gpu2\n",
        "/pbs/aux/1.headmpi": b"node1 slots=2\nnode2 slots=1\n",
    }
    assert (spec.imposed[b"CUDA_VISIBLE_DEVICES"], spec.imposed[b"PBS_NODENUM"]) == (b"0,2", b"1")
    assert spec.streams == ()


def test_two_attempts_share_no_file_on_a_node():
    first, second = (launch_spec_of(node_config(), start(attempt=attempt)) for attempt in (1, 2))
    assert not set(first.files) & set(second.files)


@pytest.mark.parametrize("name", ["user", "parallel", "../../../home/ana/script", "user.parallel"])
def test_a_user_cannot_name_any_script_to_be_run_as_root(name):
    spec = launch_spec_of(node_config(), start(prologue_name=name))
    assert spec.prologues.root == ("/pbs/mom_priv/prologue",)


def test_the_shell_for_this_host_wins():
    shells = ("/bin/zsh@node2", "/bin/sh", "/bin/tcsh@NODE1.lab")
    chosen = [
        launch_spec_of(node_config(host=host), start(shells=shells, parts=PARTS)).shell
        for host in ("node1", "node2")
    ]
    assert chosen == ["/bin/tcsh", "/bin/zsh"]
