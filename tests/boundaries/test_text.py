"""What users write is shown as they wrote it, or escaped. It is never obeyed."""

import json
import re
from xml.etree import ElementTree

import pytest

from tests.support.callers import ask
from tests.support.cluster import TORSION, until
from tests.support.server import composed, job, ref
from torsion.model.job.spec import JobSpec
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client import requests
from torsion.protocol.client.replies import Refusal

MARKUP = """</Job_Name>&"'\\;user=root;{0}%s%j{{7*7}}"""
CONTROLS = "x\x1b]0;title\x07\x9b2J\r\nFORGED\u2028FORGED"
_OBEYED = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028]|^FORGED", re.MULTILINE)


@pytest.fixture(scope="module")
def jobs(cluster, users):
    """A script that ran, a task that failed and a job that was deleted, all full of such text."""
    script = requests.Submit(
        JobSpec(
            MARKUP, account=f"a {MARKUP}", output_path="/dev/null", join="oe", submit_args=CONTROLS
        ),
        script=b"true",
        environment={b"A": (MARKUP + CONTROLS).encode()},
        arguments=f"#{CONTROLS}",
        warnings=(CONTROLS,),
    )
    task = TaskDefinition(f"printf '{CONTROLS}'; exit 1", MARKUP, environment={"A": CONTROLS})
    ran, deleted = (ref(ask(cluster, each, users[0]).id) for each in (script, job(hold=True)))
    failed = ref(ask(cluster, composed(task, name=MARKUP), users[0]).job)
    ask(cluster, requests.DeleteJob(deleted, message=CONTROLS))
    assert isinstance(ask(cluster, job(queue=CONTROLS)), Refusal)
    numbers = [each.number for each in (ran, failed, deleted)]
    for number in numbers:
        cluster.wait(number)
    return numbers


def test_no_option_of_a_job_takes_a_control_character(cluster):
    for field, default in zip(JobSpec.__struct_fields__, JobSpec.__struct_defaults__, strict=True):
        if isinstance(default, str | tuple) and field not in ("submit_args", "mail_at_percents"):
            text = "/x\x1b[2J"
            spec = JobSpec(**{field: text if isinstance(default, str) else (text,)})
            assert isinstance(ask(cluster, requests.Submit(spec, hold=True)), Refusal), field


def test_no_listing_drives_a_terminal_or_gains_a_line(cluster, jobs):
    ran, failed, deleted = jobs
    for command in (
        *(
            ["qstat", *flags.split(), *jobs]
            for flags in ("", "-f", "-as", "-x", "-F json", "-F dsv")
        ),
        ["tracejob", *jobs],
        ["checkjob", deleted],
        ["job", "list", "/all", "/format:list"],
        ["job", "view", deleted, "/detailed"],
        ["job", "listtasks", failed],
        ["task", "view", f"{failed}.1", "/detailed"],
        ["qstat", CONTROLS],
        [*TORSION, "why", deleted],
    ):
        shown = cluster.run(*command, check=False)
        assert shown.stdout or CONTROLS in command, shown.stderr
        assert not _OBEYED.search(shown.stdout + shown.stderr), command
    assert r"x\x1b]0;title" in cluster.job(ran)["submit_args"]


def test_xml_and_json_give_the_text_back(cluster, jobs):
    document = ElementTree.fromstring(cluster.run("qstat", "-x", jobs[0]).stdout)
    assert [each.text for each in document.iter("Job_Name")] == [MARKUP]
    [shown] = json.loads(cluster.run("qstat", "-F", "json", jobs[0]).stdout)["Jobs"].values()
    assert (shown["Job_Name"], shown["Variable_List"]["A"]) == (MARKUP, MARKUP + CONTROLS)


def test_logs_and_accounting_gain_no_record_and_no_field(cluster, jobs):
    def records():
        days = (cluster.dir / "server/server_priv/accounting").iterdir()
        return "".join(day.read_text() for day in days)

    until(lambda: f";E;{jobs[0]}." in records())
    [ended] = (line for line in records().splitlines() if f";E;{jobs[0]}." in line)
    _, _, _, fields = ended.split(";")
    assert [field for field in fields.split() if field.startswith(("user=", "<"))] == [
        f"user={cluster.job(jobs[0])['euser']}"
    ]
    logs = "".join(log.read_bytes().decode() for log in cluster.dir.glob("**/*_logs/*"))
    assert "FORGED" in logs
    assert not _OBEYED.search(logs + records())


def test_no_shell_reads_a_name_or_a_path(cluster, users):
    word = "`touch obeyed`;touch obeyed;$(touch obeyed)'\""
    (directory := cluster.work / word).mkdir()
    directory.chmod(0o777)
    (directory / "input").write_text("data\n")
    spec = JobSpec(
        name=word.replace(" ", "${IFS}"),
        workdir=str(directory),
        init_dir=str(directory),
        stage_in=(f"{directory}/copy@localhost:{directory}/input",),
        output_path=f"localhost:{directory}/out",
    )
    submitted = ask(cluster, requests.Submit(spec, b"cat copy"), users[0])
    assert cluster.wait(submitted.id)["exit_status"] == "0"
    assert (directory / "out").read_text() == "data\n"
    assert not list(cluster.work.parent.rglob("obeyed"))
