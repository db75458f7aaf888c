import os
import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support.cluster import open_folder
from tests.support.nodes import cluster_without_profiles

# A shell's background job ignores SIGINT, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Hypothesis would fail an example for its time by the clock, which a busy machine stretches.
settings.register_profile("untimed", deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("untimed")


@pytest.fixture(scope="session")
def redis_server():
    return shutil.which("redis-server") or pytest.skip("redis-server is not installed")


@pytest.fixture(scope="module")
def cluster(redis_server):
    """Two nodes of four slots, shared by the tests of a module."""
    with cluster_without_profiles() as started:
        yield started


@pytest.fixture
def start_cluster(redis_server):
    """Starts a fresh cluster, which ends with the test."""
    with ExitStack() as stack:
        yield lambda nodes=2, np=4: stack.enter_context(cluster_without_profiles(nodes, np))


@pytest.fixture(scope="session")
def users():
    """The names of two unprivileged accounts, which exist until the tests end."""
    if os.geteuid() != 0:
        pytest.skip("acting as other users needs root")
    names = tuple(f"tn{os.getpid()}{letter}" for letter in "ab")
    with open_folder() as homes, ExitStack() as stack:
        for name in names:
            options = ["--create-home", "--base-dir", homes, "--shell", "/bin/bash"]
            subprocess.run(["useradd", *options, name], check=True)
            stack.callback(subprocess.run, ["userdel", "--force", name], check=True)
        yield names
