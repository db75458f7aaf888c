"""Keeps a cgroup's processes from opening certain character devices, under whatever name.

Cgroup v1 has a controller for this. In v2 a BPF program decides, and it ends with its cgroup.
"""

import ctypes
import errno
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from torsion.mom.supervisor import kernel
from torsion.protocol.supervisor import Device

DEVICES, UNIFIED = "devices", "unified"
_BPF_CALLS = {"x86_64": 321, "aarch64": 280, "riscv64": 280, "ppc64le": 361}
# The rest of these numbers are from linux/bpf.h.
_PROG_LOAD, _PROG_ATTACH = 5, 8
_PROG_TYPE_CGROUP_DEVICE, _ATTACH_CGROUP_DEVICE = 15, 6
_ALLOW_MULTI = 2  # The programs of the cgroups above, such as systemd's, apply too.
_CHARACTER_DEVICE = 2
_LOAD_WORD, _AND, _SET, _SKIP_UNLESS_EQUAL, _EXIT = 0x61, 0x57, 0xB7, 0x55, 0x95


def can_fence(cgroups: Mapping[str, str]) -> bool:
    if UNIFIED not in cgroups:
        return DEVICES in cgroups and os.geteuid() == 0
    try:
        os.close(_load_program(()))
    except OSError:
        return False
    return True


def deny(cgroups: Mapping[str, str], devices: Sequence[Device]) -> None:
    """`cgroups` are directories, by controller. Raises OSError."""
    if UNIFIED not in cgroups:
        for major, minor in devices:
            kernel.write(f"{cgroups[DEVICES]}/devices.deny", f"c {major}:{minor} rwm")
        return
    with (
        _closing(_load_program(devices)) as program,
        _closing(os.open(cgroups[UNIFIED], os.O_RDONLY | os.O_DIRECTORY)) as cgroup,
    ):
        _bpf(_PROG_ATTACH, struct.pack("4I", cgroup, program, _ATTACH_CGROUP_DEVICE, _ALLOW_MULTI))


def _instruction(
    code: int, target: int = 0, source: int = 0, offset: int = 0, value: int = 0
) -> bytes:
    return struct.pack("<BBhi", code, source << 4 | target, offset, value)


def _program(devices: Sequence[Device]) -> list[bytes]:
    """Register 1 points to three words: the kind of access and of device, the major and the minor.

    The answer goes in register 0, where 0 denies.
    """
    kind, major, minor = 2, 3, 4
    tests = []
    for device in devices:
        tests += [
            _instruction(_SKIP_UNLESS_EQUAL, major, offset=3, value=device[0]),
            _instruction(_SKIP_UNLESS_EQUAL, minor, offset=2, value=device[1]),
            _instruction(_SET, value=0),
            _instruction(_EXIT),
        ]
    return [
        *(_instruction(_LOAD_WORD, to, 1, 4 * n) for n, to in enumerate((kind, major, minor))),
        _instruction(_AND, kind, value=0xFFFF),
        _instruction(_SKIP_UNLESS_EQUAL, kind, offset=len(tests), value=_CHARACTER_DEVICE),
        *tests,
        _instruction(_SET, value=1),
        _instruction(_EXIT),
    ]


def _load_program(devices: Sequence[Device]) -> int:
    program = _program(devices)
    code, licence = ctypes.create_string_buffer(b"".join(program)), ctypes.create_string_buffer(1)
    addresses = ctypes.addressof(code), ctypes.addressof(licence)
    return _bpf(_PROG_LOAD, struct.pack("2I2Q", _PROG_TYPE_CGROUP_DEVICE, len(program), *addresses))


def _bpf(command: int, attributes: bytes) -> int:
    if not (number := _BPF_CALLS.get(os.uname().machine)):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    buffer = ctypes.create_string_buffer(attributes)
    return kernel.system_call(number, command, ctypes.addressof(buffer), len(attributes))


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
