"""cgroup v2 with its controllers, under systemd, in a virtual machine."""

import pytest

from tests.mom.virtual_machine import seen_by


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_cgroup_v2_holds_jobs_through_a_restart_and_a_shutdown_loses_them():
    seen = seen_by("tests.mom.vm_guest", "-smp", "2", "-m", "1024")
    assert 55 < seen.pop("peak megabytes", 0) < 100
    assert seen == {
        "containment": "cgroup v2",
        "over memory": [-10, 40],
        "cores": "0",
        "new limit": 64,
        "deleted": [271, False],
        "repaired": [None, True],
        "no request": "memory_ran_out",
        "threads": "too_many_processes",
        "within its request": None,
        "node-wide": "memory_taken",
        "adopted": [4, "cgroup v2"],
        "shut down": ["lost", "node_shut_down"],
    }
