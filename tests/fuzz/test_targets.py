"""What fuzzing has found, and that its targets still fit the code. This needs no atheris."""

import msgspec
import pytest

from tests.fuzz import targets
from tests.fuzz.seeds import SEEDS
from tests.support.server import ref
from torsion.commands import relay
from torsion.commands.framework.session import Ask
from torsion.protocol.client import requests


def said_to(body):
    packet = msgspec.msgpack.encode(Ask("id", body, 1.0))
    return targets.authd().receive(relay.frame(relay.ASK, packet))


@pytest.mark.parametrize("name", targets.TARGETS)
def test_each_target_takes_its_seeds(name):
    for seed in SEEDS[name]:
        targets.TARGETS[name](seed)


def test_the_seeds_get_as_far_as_a_job_and_an_internal_error_is_raised(monkeypatch):
    script = SEEDS["directives"][0]
    assert b"6.head\n" in targets.authd().run(b"qsub", b"script", file=script)
    monkeypatch.setattr("torsion.server.core.submit.submission.enter", None)
    with pytest.raises(TypeError):
        targets.directives(script)


@pytest.mark.parametrize(
    "query",
    [requests.ListJobs((ref(2),), cursor=(2**64 - 1, 0)), requests.ListNodes((), 2**64 - 1)],
)
def test_a_cursor_far_past_the_end_gives_an_empty_page(query):
    page = msgspec.msgpack.decode(said_to(query)[relay.HEADER_BYTES :])
    assert not page.get("rows")
    assert page["server"] == "head"


@pytest.mark.parametrize("status", [b"true\n", b"", b"9" * 5000])
def test_a_caller_that_gives_no_exit_status_is_told_so(status):
    said = targets.authd().run(b"job", b"submit", b"/parametric:1-9", b"a", b"", b"1", file=status)
    assert b"in place of a number" in said
