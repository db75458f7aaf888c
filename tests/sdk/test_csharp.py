import re
import shutil
from pathlib import Path

import pytest

from tests.support.paths import CHECKOUT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("dotnet"), reason="the .NET SDK (dotnet) is not installed"),
]


@pytest.fixture(scope="module")
def dotnet(cluster, desktop, tmp_path_factory):
    """Builds a project with no source of packages, and runs it."""
    built = tmp_path_factory.mktemp("dotnet")

    def run(project, *arguments):
        options = "--artifacts-path", built, "--source", built, "--disable-build-servers"
        cluster.run("dotnet", "build", CHECKOUT / project, *options, env=desktop)
        name = Path(project).name
        program = built / f"bin/{name}/debug/{name}.dll"
        return cluster.run("dotnet", program, *arguments, env=desktop).stdout

    return run


def test_the_example_tells_the_story(dotnet):
    assert re.fullmatch(
        r"Job ([0-9]+) Finished: 10 of 10 finished, .*\n"
        r"\1\.1\.4 ran asian_options 1.03\n"
        r"interest 1.03  price 5.6226 .*\n",
        dotnet("sdk/examples/AsianOptions", r"\\head\Applications"),
    )


def test_jobs_are_refused_whole_changed_and_followed(dotnet):
    facts = dict(line.split(": ", 1) for line in dotnet("tests/sdk/Checks").splitlines())
    assert re.search("egg.*hen|hen.*egg", facts.pop("cycle"))
    assert "can be changed now" in facts.pop("queue")
    assert "pass null" in facts.pop("password")
    assert facts == {
        "left behind": "0 0",
        "committed": "renamed 2 BelowNormal",
        "live": "begun",
        "timed out": "True",
        "event": "Failed",
        "paged": "601 600",
    }
