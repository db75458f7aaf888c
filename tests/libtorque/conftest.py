import pytest

from tests.support.libtorque import BatchClient, serving_cluster


@pytest.fixture(scope="package")
def cluster(redis_server):
    with serving_cluster() as started:
        yield started


@pytest.fixture
def client(cluster):
    with BatchClient(cluster) as connected:
        yield connected
