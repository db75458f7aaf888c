import pytest

from tests.support.checked_state import CheckedState
from tests.support.server import Server


@pytest.fixture
def make_server():
    made = []

    def make(*arguments, **options):
        made.append(Server(*arguments, **options, state_type=CheckedState))
        return made[-1]

    yield make
    for server in made:
        server.check()


@pytest.fixture
def server(make_server):
    """Nodes n1 and n2 of four slots, and the queue batch."""
    return make_server()
