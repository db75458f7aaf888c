import pytest

from tests.support.browser import CHROMIUM, chromium, sign_in, visit
from tests.support.web import Web


@pytest.fixture(scope="module")
def web(cluster):
    return Web(cluster)


@pytest.fixture(scope="module")
def client(web):
    return web.client


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, web):
    """A browser tab that is signed in and shows the list of jobs."""
    with visit(browser, web) as tab:
        sign_in(tab, web)
        yield tab
