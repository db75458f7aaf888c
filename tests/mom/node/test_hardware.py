"""Detecting the node's hardware."""

from torsion.mom.node.hardware import find_gpus, gpu_variables


def test_gpus_are_found_without_a_library(tmp_path):
    devices = [
        ("0x10de", "0x030200", "nvidia"),
        ("0x10de", "0x030000", "nvidia"),
        ("0x10de", "0x040300", "snd_hda_intel"),  # a card's sound device
        ("0x10de", "0x030000", "nouveau"),
        ("0x1a03", "0x030000", "ast"),  # a server's console
        ("0x10de", "0x030200", None),
    ]
    for number, (vendor, kind, driver) in enumerate(devices):
        device = tmp_path / f"sys/bus/pci/devices/0000:0{number}:00.0"
        device.mkdir(parents=True)
        (device / "vendor").write_text(f"{vendor}\n")
        (device / "class").write_text(f"{kind}\n")
        if driver:
            (device / "driver").symlink_to(f"../../drivers/{driver}")
    found = find_gpus(tmp_path)
    assert (len(found), gpu_variables(found)) == (2, ("CUDA_VISIBLE_DEVICES",))
