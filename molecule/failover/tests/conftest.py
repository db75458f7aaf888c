"""Each story finds three sound heads, and leaves them so."""

import pytest

from tests.support.operating import Site


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(1800))


@pytest.fixture
def site():
    return Site()
