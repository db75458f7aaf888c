"""Gives daemons a time of day of their own, with libfaketime. It leaves their monotonic clock."""

import subprocess
from pathlib import Path


def is_installed():
    return any(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))


def build_library(path):
    """real_waits.c says what it is for."""
    source = Path(__file__).with_name("real_waits.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", path, source], check=True)


def variables(library, offset_file):
    """The file holds an offset in seconds, such as +0, and is read once a second."""
    return {
        # libfaketime cannot start under Redis's jemalloc, so the C library's allocator goes first.
        "LD_PRELOAD": f"{library}:/usr/$LIB/faketime/libfaketimeMT.so.1:libc.so.6",
        "FAKETIME_TIMESTAMP_FILE": str(offset_file),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "NO_FAKE_STAT": "1",
    }
