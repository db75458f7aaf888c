"""GPU models, from the driver's files to the names that jobs use."""

import pytest

from torsion.model.cluster.gpu_models import common_names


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
