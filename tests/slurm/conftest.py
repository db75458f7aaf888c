import pytest

from tests.slurm.oracle import running_oracle
from tests.slurm.real_slurm import why_unavailable


@pytest.fixture(scope="session")
def oracle(redis_server):
    if reason := why_unavailable():
        pytest.skip(f"real Slurm cannot run: {reason}")
    with running_oracle() as started:
        yield started
