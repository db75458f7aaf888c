"""A signal reaches a container's program once, and leaves its image mounted."""

import shutil

import psutil
import pytest

from tests.support.cluster import until
from torsion.mom.supervisor.processes.containers import without_container_runtimes


@pytest.fixture
def start(tmp_path):
    """Starts processes that are named as Apptainer's are. Returns their pids by name."""
    started = []
    for name, program in (("starter", "bash"), ("squashfuse_ll", "sleep"), ("solver", "sleep")):
        (tmp_path / name).symlink_to(shutil.which(program))

    def start(title):
        argv = [title, "-c", "./squashfuse_ll 600 & ./solver 600 & wait"]
        parent = psutil.Popen(argv, executable=tmp_path / "starter", cwd=tmp_path)
        started.append(parent)
        until(lambda: {each.name() for each in parent.children()} == {"squashfuse_ll", "solver"})
        return {each.name(): each.pid for each in (parent, *parent.children())}

    yield start
    for parent in started:
        for child in parent.children():
            child.kill()
        parent.wait()


def test_only_the_containers_program_is_signalled(start):
    pids = start("Apptainer runtime parent: solver.sif")
    assert without_container_runtimes(list(pids.values())) == [pids["solver"]]


def test_a_runtime_that_is_signalled_alone_passes_the_signal_on(start):
    runtime = [start("Apptainer runtime parent: solver.sif")["starter"]]
    assert without_container_runtimes(runtime) == runtime


def test_a_users_own_programs_of_those_names_are_signalled(start):
    pids = list(start("starter").values())
    assert without_container_runtimes(pids) == pids
