"""GPU models, from the driver's files to the names that jobs use."""

import pytest

from torsion.model.cluster.gpu_models import common_names
from torsion.mom.node.hardware import find_gpu_models


@pytest.mark.parametrize(
    ("models", "first", "others"),
    [
        (("NVIDIA A100-SXM4-80GB",), "a100", {"a100-80gb", "nvidia_a100-sxm4-80gb"}),
        (("Tesla V100-PCIE-32GB",), "v100", {"v100-32gb"}),
        (("NVIDIA GeForce RTX 2080 Ti",), "rtx2080ti", {"2080ti"}),
        (("NVIDIA RTX A6000",), "a6000", {"rtxa6000"}),
        (("AMD Instinct MI250X",), "mi250x", set()),
        (("NVIDIA A100-PCIE-40GB", "NVIDIA A100 80GB PCIe"), "a100", set()),
    ],
)
def test_a_model_is_known_first_by_its_short_name(models, first, others):
    names = common_names(models)
    assert names[0] == first
    assert others <= set(names)


def test_a_node_with_an_unnamed_gpu_promises_no_model(tmp_path):
    for address in ("0000:01:00.0", "0000:02:00.0"):
        device = tmp_path / "sys/bus/pci/devices" / address
        device.mkdir(parents=True)
        (device / "vendor").write_text("0x10de\n")
        (device / "class").write_text("0x030200\n")
        (device / "driver").symlink_to("../../drivers/nvidia")
    facts = tmp_path / "proc/driver/nvidia/gpus/0000:01:00.0/information"
    facts.parent.mkdir(parents=True)
    facts.write_text("Model: \t\t NVIDIA H100 80GB HBM3\nIRQ:   \t\t 18\n")
    assert find_gpu_models(tmp_path) == ("", "NVIDIA H100 80GB HBM3")
    assert common_names(find_gpu_models(tmp_path)) == ()
