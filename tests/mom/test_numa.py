"""Cores and memory in a virtual machine with two sockets, each a NUMA node of two double cores."""

import pytest

from tests.mom.virtual_machine import seen_by

HARDWARE = (
    # QEMU's default processor is AMD's, whose threads it cannot show without hardware support.
    *("-cpu", "Nehalem", "-smp", "8,sockets=2,cores=2,threads=2", "-m", "768"),
    *("-object", "memory-backend-ram,id=m0,size=384M", "-numa", "node,cpus=0-3,memdev=m0"),
    *("-object", "memory-backend-ram,id=m1,size=384M", "-numa", "node,cpus=4-7,memdev=m1"),
)
FIRST, SECOND = "prefer (many):0", "prefer (many):1"


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_jobs_get_whole_cores_of_one_socket_and_its_memory_until_that_is_full():
    seen = seen_by("tests.mom.numa_guest", *HARDWARE)
    remote, local = seen.pop("fits")
    assert local >= 95 > 5 > remote
    remote, local = seen.pop("spills")
    assert local > remote > 0
    assert local + remote >= 395
    assert seen == {
        "whole cores": [f"0-1 {FIRST}", f"4-7 {SECOND}", f"2-3 {FIRST}"],
        "borrowed": f"6-7 {SECOND}",
        "threads": [f"0 {FIRST}", f"2-3 {FIRST}", f"1 {FIRST}"],
        "stream": ["0-5 default pbs_worker", f"0-1 {FIRST} pbs_worker"],
    }
