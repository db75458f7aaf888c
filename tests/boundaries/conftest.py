import pytest

from tests.support.nodes import cluster_without_profiles


@pytest.fixture(scope="package")
def cluster(redis_server):
    """One cluster serves all of these tests, so each test puts back what it changes."""
    with cluster_without_profiles() as started:
        yield started
        for log in started.dir.glob("**/*_logs/*"):
            assert "Traceback" not in log.read_text(), log
