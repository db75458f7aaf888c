"""Each story finds both nodes in service, and leaves them so."""

import pytest

from tests.support.operating import Site
from tests.support.site_hosts import wait_until_in_service


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(1500))


@pytest.fixture(autouse=True)
def _nodes_in_service():
    wait_until_in_service()


@pytest.fixture
def site():
    return Site()
