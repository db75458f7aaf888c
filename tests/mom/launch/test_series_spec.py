"""A member of a series gets exactly what the server's own order would have given it."""

import pytest
from msgspec.structs import replace

from tests.support.server import Server
from torsion.formats.torque.mom_config import parse_mom_config
from torsion.model.job.run import EndKind, Obit, Usage
from torsion.model.job.sweeps import Sweep
from torsion.model.job.task_definition import TaskDefinition
from torsion.mom.launch.launch_spec import launch_spec_of
from torsion.mom.launch.series_spec import launch_spec_with_series
from torsion.mom.node.node_config import NodeConfig
from torsion.protocol.mom import PartReport
from torsion.server.core.run.start import launch_of

NODE = NodeConfig("n1", "/spool", parse_mom_config(b"$usecp *:/data /mnt", "config"))
SWEEP = TaskDefinition("a *", sweep=Sweep(5, 90, 5), workdir="d*", stdin="in**", stdout="out*")
SLURMS = {"dialect": "slurm", "direct": True, "input_path": "/in.{index:3}"}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"output_path": "/data/^array_index^/o", "keep": "e"},
        SLURMS | {"output_path": "/out/{job}_{index}.{node}.{number}"},
        None,
    ],
)
def test_a_follower_has_its_own_names_paths_and_variables(options):
    server = Server("n1 np=1")
    server.compose(SWEEP) if options is None else server.submit(array="1-99:2", **options)
    (first,) = server.schedule()
    server.tell("n1", PartReport(first, "spool-n1", obit=Obit(EndKind.EXITED, usage=Usage(0.1))))
    server.schedule()
    start = replace(server.take_orders()[-1][1], definition=SWEEP if options is None else None)
    spec = launch_spec_with_series(NODE, start, 0.0)
    follower, run = spec.series.members[3], start.launch.run
    run = replace(run, id=run.id.of_member(follower.member))
    alone = launch_spec_of(
        NODE, replace(start, launch=launch_of(server.state, server.state.jobs[1], run))
    )

    def without_shared_files(each):
        text = repr(replace(each, series=None, files={}, imposed=sorted(each.imposed.items())))
        for directory in ("aux", "jobs"):
            text = text.replace(f"{directory}/{spec.stem}", f"{directory}/{alone.stem}")
        return text

    assert without_shared_files(spec.for_member(follower)) == without_shared_files(alone)
