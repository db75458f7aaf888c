"""Finding, numbering and watching GPUs, through NVIDIA's Python module and a stand-in library."""

import ctypes
import os
import shutil
import time

import msgspec
import pynvml
import pytest
from msgspec.structs import replace

from tests.mom.gpus.made_up import A100, Machine, address, compile_nvml, write
from tests.mom.orders import start
from torsion.formats.reasons import sentence
from torsion.formats.torque.mom_config import MomConfig
from torsion.model.cluster.gpu_models import common_names
from torsion.model.cluster.node import Node
from torsion.model.job.run import Part, Usage
from torsion.mom.gpus.survey import GpuSurvey
from torsion.mom.launch.gpus import why_out
from torsion.mom.launch.launch_spec import launch_spec_of
from torsion.mom.node.hardware import detect
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment import gpu_use
from torsion.mom.supervisor.steps import gpus as step_gpus
from torsion.protocol.steps import StepMembership


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return ctypes.CDLL(compile_nvml(tmp_path_factory.mktemp("nvml")))


class Host(Machine):
    def __init__(self, root):
        super().__init__(root)
        write(root / "mom_priv")
        config = MomConfig(hardware_root=str(root), status_update_time=0)
        self.node = NodeConfig("node1", str(root), config, can_fence=True)
        self.survey = GpuSurvey(str(root))

    def check(self, in_use=False):
        """Returns the UUID of each GPU, or why it is out."""
        self.survey.look(self.node, in_use)
        self.survey.update(in_use)
        self.node = replace(self.node, gpus=self.survey.gpus)
        return [sentence(x.gpu.fault) if x.gpu.fault else x.gpu.uuid for x in self.node.gpus]

    def restart(self):
        self.check()
        self.survey = GpuSurvey(str(self.root))

    def spec(self, *gpus):
        return launch_spec_of(self.node, start(parts=(Part("node1", (0,), gpus),)))


@pytest.fixture
def host(tmp_path, library, monkeypatch):
    host = Host(tmp_path)
    monkeypatch.setenv("FAKE_NVML", str(host.nvml))
    monkeypatch.setattr(pynvml, "nvmlLib", library)
    yield host
    host.check()


@pytest.fixture
def no_library(host, monkeypatch):
    def fail():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    monkeypatch.setattr(pynvml, "_LoadNvmlLibrary", fail)


@pytest.fixture
def two(host):
    """The driver's minor numbers are not in the order of the bus."""
    host.add_card(1, minor=1)
    host.add_card(2, minor=0)
    assert host.check() == ["GPU-1", "GPU-2"]
    return host


def test_a_job_is_told_uuids_and_denied_the_other_cards(two):
    spec = two.spec(1)
    assert (spec.imposed[b"CUDA_VISIBLE_DEVICES"], spec.denied_devices) == (b"GPU-2", ((60, 1),))
    assert two.spec().denied_devices == ((60, 0), (60, 1))
    assert two.spec(0, 1).denied_devices == ()
    assert {(gpu.model, gpu.memory) for gpu in detect(two.node, 0).gpu_list} == {(A100, 40 << 30)}


def test_a_slice_gets_its_card_but_not_the_other_slices(two):
    two.add_slice(1, minor=1, index=0)
    two.add_slice(1, minor=1, index=2)
    assert two.check() == ["MIG-1-0", "MIG-1-2", "GPU-2"]
    assert two.spec(1).denied_devices == ((60, 0), (61, 10), (61, 11))
    assert common_names((two.node.gpus[0].gpu.model,)) == ("1g.5gb", "a100-1g.5gb")


def test_numbers_hold_while_a_job_runs_even_if_a_card_is_cut_anew(two):
    two.add_slice(1, minor=1, index=0)
    two.add_slice(1, minor=1, index=1)
    assert two.check(in_use=True)[1:] == ["GPU-2", "MIG-1-0", "MIG-1-1"]
    assert two.check() == ["MIG-1-0", "MIG-1-1", "GPU-2"]


def test_a_card_that_vanishes_keeps_its_number_across_a_restart_and_returns(two):
    shutil.rmtree(two.pci(1))
    two.restart()
    assert two.check() == [f"the driver no longer lists it at {address(1)}", "GPU-2"]
    node = Node("n", gpus=2, hardware=detect(two.node, 0))
    assert (node.gpu_numbers, node.usable_gpus) == ([1], 1)
    assert (why_out(two.node, (0,)).figures, why_out(two.node, (1,))) == ({"gpu": 0}, None)
    two.add_card(1, minor=1)
    assert two.check() == ["GPU-1", "GPU-2"]


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"error": 15}, "GPU is lost"),
        ({"remap_failed": 1}, "remap"),
        ({"mig": 1}, "no slices"),
        ({"recovery": 1}, "asks for a reset"),
        ({"recovery": 2}, "asks for a reboot"),
    ],
)
def test_a_broken_card_is_out_with_its_cause_and_stays_fenced(two, facts, cause):
    two.set(1, **facts)
    broken, other = two.check()
    assert (cause in broken, other, two.spec(1).denied_devices) == (True, "GPU-2", ((60, 1),))


@pytest.mark.parametrize("recovery", [0, 3], ids=["none", "only a pause in peer traffic"])
def test_a_card_that_needs_no_reset_stays_in_service(two, recovery):
    two.set(1, recovery=recovery)
    assert two.check() == ["GPU-1", "GPU-2"]


def test_a_slices_memory_is_sampled_although_its_load_cannot_be(two):
    two.add_slice(1, minor=1, index=0)
    write(two.nvml / address(1) / "mig0", used_mb=3)
    two.check(in_use=True)
    data = (two.root / "mom_priv/.gpu-sample").read_bytes()
    readings = msgspec.msgpack.decode(data, type=gpu_use.GpuSample).readings
    assert readings["MIG-1-0"] == gpu_use.GpuReading(None, 3 << 20)


def test_a_driver_that_does_not_match_its_library_takes_every_card_out(two):
    write(two.nvml, error=18)
    assert ["version mismatch" in each for each in two.check()] == [True, True]


def test_a_driver_that_hangs_takes_every_card_out_until_it_answers(two):
    two.survey.update(False, "the driver does not answer")
    assert [bool(each.gpu.fault) for each in two.survey.gpus] == [True, True]
    assert two.check() == ["GPU-1", "GPU-2"]


@pytest.mark.parametrize("cleared_by", ["operator", "reboot"])
def test_only_a_fatal_xid_takes_a_card_out_and_it_stays_out(two, monkeypatch, cleared_by):
    two.set(1, xid=31)  # A program used a bad address.
    two.set(2, xid=79)
    two.check(in_use=True)
    two.restart()
    assert [each[:41] for each in two.check()] == [
        "GPU-1",
        f"the card at {address(2)} reported Xid 79 ",
    ]
    if cleared_by == "operator":
        two.survey.forget_errors()
    else:
        monkeypatch.setattr(kernel, "BOOT", "another")
        two.survey = GpuSurvey(str(two.root))
    assert two.check() == ["GPU-1", "GPU-2"]


def test_an_idle_node_lets_go_of_the_library_so_that_cards_can_be_reset(two, library):
    two.check(in_use=True)
    assert library.fakeSessions() == 1
    two.check()
    assert library.fakeSessions() == 0


def test_without_the_library_the_kernels_files_name_and_fence_the_cards(host, no_library):
    for bus, uuid in ((1, "GPU-1"), (2, "GPU-????????")):
        host.add_pci(bus)
        facts = f"Model: \t\t {A100}\nGPU UUID: \t {uuid}\nDevice Minor: \t {bus}\n"
        write(host.root / "proc/driver/nvidia/gpus" / address(bus), information=facts)
    assert host.check() == ["GPU-1", ""]
    spec = host.spec(1)
    assert (spec.imposed[b"CUDA_VISIBLE_DEVICES"], spec.denied_devices) == (b"0", ((60, 1),))


def test_only_cards_with_a_compute_driver_count_and_an_unnamed_one_promises_no_model(
    host, no_library
):
    host.add_pci(1)
    host.add_pci(2, kind="0x030000")
    host.add_pci(3, kind="0x040300", driver="snd_hda_intel")  # a card's sound device
    host.add_pci(4, driver="nouveau")
    host.add_pci(5, vendor="0x1a03", driver="ast")  # a server's console
    host.add_pci(6, driver=None)
    write(host.root / "proc/driver/nvidia/gpus" / address(1), information=f"Model: \t {A100}\n")
    assert len(host.check()) == 2
    assert detect(host.node, 0).gpu_models == ("", A100)
    assert common_names(("", A100)) == ()


def add_amd_cards(host, count):
    write(host.root / "dev", kfd="")
    for bus in range(1, count + 1):
        host.add_pci(bus, vendor="0x1002", driver="amdgpu", mem_info_vram_total=1 << 36)
        write(host.pci(bus) / f"drm/renderD{127 + bus}", dev=f"226:{127 + bus}\n")
    host.check()


def test_amd_cards_are_counted_among_those_that_the_job_can_open(host):
    add_amd_cards(host, 2)
    spec = host.spec(1)
    assert (spec.imposed[b"ROCR_VISIBLE_DEVICES"], spec.denied_devices) == (b"0", ((226, 128),))
    assert b"CUDA_VISIBLE_DEVICES" not in spec.imposed
    host.node = replace(host.node, can_fence=False)
    assert host.spec(1).imposed[b"ROCR_VISIBLE_DEVICES"] == b"1"


def test_a_steps_amd_cards_are_counted_among_those_that_the_step_can_open(host):
    add_amd_cards(host, 4)
    given, step = host.spec(1, 2, 3).given_gpus, StepMembership(0, only_gpus=(2, 3))
    assert step_gpus.denied_devices(given, step) == [(226, 129)]
    assert {x.number: x.name for x in step_gpus.visible_gpus(given, step)} == {2: "0", 3: "1"}
    assert step_gpus.denied_devices(given, StepMembership(0)) == []
    host.node = replace(host.node, can_fence=False)
    given = host.spec(1, 2, 3).given_gpus
    assert {x.number: x.name for x in step_gpus.visible_gpus(given, step)}[3] == "3"


@pytest.mark.skipif(os.geteuid() != 0, reason="giving a file to another group needs root")
@pytest.mark.parametrize(
    ("group", "mode", "given"), [(105, 0o660, (105,)), (105, 0o666, ()), (0, 0o660, ())]
)
def test_a_job_is_given_the_group_without_which_it_could_not_open_its_amd_card(
    host, group, mode, given
):
    add_amd_cards(host, 1)
    os.chown(host.root / "dev/kfd", 0, group)
    os.chmod(host.root / "dev/kfd", mode)
    host.check()
    assert host.spec(0).given_gpus[0].groups == given


def test_a_part_counts_each_sample_of_its_own_gpus_once(two, monkeypatch):
    def sample(at, busy, memory):
        readings = {"GPU-1": gpu_use.GpuReading(busy, memory), "GPU-2": gpu_use.GpuReading(1, 999)}
        data = msgspec.msgpack.encode(gpu_use.GpuSample(at, readings))
        (two.root / "mom_priv/.gpu-sample").write_bytes(data)
        monkeypatch.setattr(time, "monotonic", lambda: at + 1)
        usage = use.added_to(Usage())
        return usage.gput, usage.gpu_mem

    monkeypatch.setattr(time, "monotonic", lambda: 100)
    use = gpu_use.GpuUse(two.spec(0))
    assert sample(99, 1, 500) == (None, 0)  # That was the job before.
    assert sample(106, 0.5, 30) == sample(106, 0.5, 30) == (3, 30)
    assert sample(112, 1, 20) == (9, 30)
