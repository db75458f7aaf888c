"""The site's modules, on the file server, load in every shell."""

import pytest

from tests.support.lab import on, put
from tests.support.site_hosts import ANA, run_job

USE = "module load greeting\nprintenv GREETING\n"


@pytest.fixture(autouse=True, scope="module")
def _module_file():
    put("files", "/srv/plain/modules/greeting.lua", 'setenv("GREETING", "hello")\n')
    on("files", "chmod a+r /srv/plain/modules/greeting.lua")


@pytest.mark.parametrize(
    ("first_line", "options"),
    [("#!/bin/bash", ""), ("#!/bin/tcsh", ""), ("#!/bin/tcsh", "-S /bin/tcsh")],
)
def test_a_job_loads_a_module(first_line, options):
    assert run_job(f"{first_line}\n{USE}", options).splitlines()[-1] == "hello"


@pytest.mark.parametrize("shell", ["bash", "tcsh"])
def test_a_login_on_the_head_loads_a_module(shell):
    login = f"printf '{USE}' | env -i HOME=$HOME PATH=/usr/bin:/bin {shell} -l"
    assert on("head", login, ANA).stdout.splitlines()[-1] == "hello"
