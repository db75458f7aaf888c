"""The API keeps to its OpenAPI document, whatever schemathesis sends."""

import subprocess
import sys
from pathlib import Path

import pytest

from torsion.client import NewJob, NewTask, Sweep

# A list past its limit may be past the body's limit too, and schemathesis does not expect 413.
REFUSALS = """
[checks.negative_data_rejection]
expected-statuses = [400, 401, 403, 404, 405, 409, 413, 422]
"""
SETTINGS = """
[parameters]
"path.job" = {job}
"path.task" = 1
"path.sub" = 1
"""


@pytest.fixture(scope="module")
def jobs(cluster, client):
    """Makes a job that has ended and one that waits. After that, no made-up command can run."""
    tasks = [NewTask("echo *; exit *", sweep=Sweep(0, 1)), NewTask("true")]
    ended = client.create_job(NewJob(tasks=tasks, submit=True)).job_id
    client.wait(ended, 60)
    cluster.qmgr("set server scheduling = False")
    return ended, client.create_job(NewJob(tasks=tasks)).job_id


def schemathesis(web, directory, settings, *options):
    (directory / "schemathesis.toml").write_text(REFUSALS + settings)
    argv = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{web.url}/api/v1/openapi.json"),
        *("--header", f"Authorization: Bearer {web.token}", "--no-color"),
        *("--exclude-operation-id", "sign_out"),  # which would revoke the token
        # A schema cannot say which queues exist, or that a range must not run backwards.
        *("--checks", "all", "--exclude-checks", "positive_data_acceptance"),
        *("--suppress-health-check", "all", "--request-timeout", "60", *options),
    ]
    result = subprocess.run(argv, cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    logs = (web.cluster.dir / "server").glob("*_logs/*")
    assert not [path for path in logs if "Traceback" in path.read_text()]


def test_a_few_requests_to_every_operation(web, jobs, tmp_path):
    options = "--phases", "fuzzing", "--max-examples", "5", "--generation-deterministic"
    schemathesis(web, tmp_path, SETTINGS.format(job=jobs[0]), *options)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("known_job", [True, False])
def test_many_requests_and_sequences_of_them(web, jobs, tmp_path, known_job):
    settings = SETTINGS.format(job=jobs[1]) if known_job else ""
    schemathesis(web, tmp_path, settings, "--max-examples", "50")
