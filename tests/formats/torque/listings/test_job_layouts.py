import json
import re
from datetime import UTC
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.rows import NOON, job_page, job_row, run_on
from torsion.formats.torque.listings import documents
from torsion.formats.torque.listings.job_layouts import Delimited, Full, Json, Tabular, Xml
from torsion.formats.torque.listings.job_tables import BriefTable, DetailedTable
from torsion.formats.torque.listings.jobs import ListingOptions
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import Usage
from torsion.model.job.spec import Array, TaskSpec
from torsion.model.job.task import Task

TORQUE, PRO = ListingOptions(UTC), ListingOptions(UTC, pro=True)
seeded = settings(derandomize=True, database=None, deadline=None)


def shown(layout, *rows, variables=None):
    page = job_page(*rows, variables=variables)
    return "".join(layout.page(page, page.rows)) + layout.closing()


def running(**spec):
    spec.setdefault("resources", {"nodes": "2:ppn=2", "mem": "4gb", "walltime": "01:00:00"})
    row = {"run": run_on(c01=[0, 1], c02=[2, 3]), "usage": Usage(190, 727, 2 << 20, 3 << 20)}
    return job_row(state=JobState.RUNNING, row=row, **spec)


def finished():
    row = {"run": run_on(c01=[0]), "exit_status": 3, "ended_at": NOON + 50}
    return job_row(state=JobState.COMPLETE, row=row)


def array():
    spec = TaskSpec(array=Array(Ranges.parse("1-10"), limit=2))
    sets = {"waiting": "8-10", "succeeded": "1,3-4", "failed": "2", "deleted": "5"}
    task = Task(spec, running=2, **{name: Ranges.parse(text) for name, text in sets.items()})
    return job_row(42, task=task, state=JobState.RUNNING)


def test_the_default_table_has_torques_columns():
    queued = job_row(43, name="lattice_scan_of_the_week")
    assert shown(Tabular(BriefTable(TORQUE)), running(), queued).splitlines() == [
        "Job ID                    Name             User            Time Use S Queue",
        "------------------------- ---------------- --------------- -------- - -----",
        "41.hub                     relax            ana             00:12:07 R batch          ",
        "43.hub                     ...n_of_the_week ana                    0 Q batch          ",
    ]


def test_the_detailed_table_has_torques_columns():
    lines = shown(Tabular(DetailedTable(TORQUE, hosts=True)), running(), job_row(43)).splitlines()
    assert lines[:2] == ["", "hub: "]
    assert [line[:58] for line in lines[3:6]] == [
        "Job ID                  Username    Queue    Jobname      ",
        "----------------------- ----------- -------- -------------",
        "41.hub                  ana         batch    relax        ",
    ]
    assert [line[58:] for line in (*lines[2:6], lines[7])] == [
        "                        Req'd       Req'd       Elap",
        "    SessID  NDS   TSK   Memory      Time    S   Time",
        "--- ------ ----- ------ --------- --------- - ---------",
        "      7312     2      4       4gb  01:00:00 R  00:03:10",
        "       --    --       1       --        --  Q       -- ",
    ]
    assert (lines[6], lines[8]) == ("   c01/0+c01/1+c02/2+c02/3", "    -- ")


def test_no_jobs_print_no_table_but_whole_documents():
    assert shown(Tabular(BriefTable(TORQUE))) == shown(Full(TORQUE)) == ""
    assert shown(Xml(TORQUE)) == '<?xml version="1.0"?>\n<Data></Data>\n'
    assert json.loads(shown(Json(TORQUE)))["Jobs"] == {}


@pytest.mark.parametrize("table", [BriefTable, DetailedTable])
@pytest.mark.parametrize("view", [TORQUE, PRO])
@pytest.mark.parametrize("server", ["pbs.chemistry.university.example", "a-very-long-first-label"])
def test_a_printed_id_is_one_that_can_be_typed_back(table, view, server):
    printed = shown(Tabular(table(view)), job_row(918204, server)).splitlines()[-1].split()[0]
    assert JobRef.parse(printed).number == 918204
    assert JobRef.parse(printed).server in (server, server.partition(".")[0])


def test_the_state_is_the_fifth_word_whatever_the_name():
    row = shown(Tabular(BriefTable(TORQUE)), job_row(name="two words")).splitlines()[-1]
    assert row.split()[4] == "Q"


def test_many_hosts_wrap_before_a_plus_and_keep_their_slots():
    row = job_row(state=JobState.RUNNING, row={"run": run_on(**{"cn01.chem.example": range(32)})})
    lines = shown(Tabular(DetailedTable(TORQUE, hosts=True)), row).splitlines()[6:]
    assert len(lines) > 1
    assert max(map(len, lines)) < 80
    assert "".join(line.strip() for line in lines) == "+".join(f"cn01/{n}" for n in range(32))


def test_full_form_gives_attributes_in_torques_order_and_the_readers_time():
    text = shown(Full(ListingOptions(ZoneInfo("Asia/Tokyo"))), running())
    assert text.startswith("Job Id: 41.hub\n    Job_Name = relax\n    Job_Owner = ana@login\n")
    assert text.endswith("\n\n")
    expected = [
        "resources_used.cput = 00:12:07",
        "resources_used.mem = 2048kb",
        "job_state = R",
        "ctime = Tue Mar  4 21:00:00 2025",
        "exec_host = c01/0+c01/1+c02/2+c02/3",
        "Output_Path = login:/home/ana/relax.o41",
        "Resource_List.nodect = 2",
        "Walltime.Remaining = 3410",
    ]
    assert [line[4:] for line in text.splitlines() if line[4:] in expected] == expected


def test_long_values_wrap_as_in_torque():
    count = "Transit:0 Queued:2 Held:0 Waiting:0 Running:1 Exiting:0 Complete:0 "
    wrapped = documents.full("", [("state_count", count), ("x", ",".join(["a" * 30] * 3))])
    assert wrapped.splitlines()[1:5] == [
        "    state_count = Transit:0 Queued:2 Held:0 Waiting:0 Running:1 Exiting:0 Comp",
        "\tlete:0 ",
        f"    x = {'a' * 30},{'a' * 30},",
        f"\t{'a' * 30}",
    ]


@seeded
@given(st.text("ab,= ", max_size=400))
def test_deleting_newline_and_tab_undoes_the_wrapping(value):
    assert documents.full("", [("x", value)]).replace("\n\t", "") == f"\n    x = {value}\n\n"


def test_variables_and_arguments_are_hidden_from_other_users():
    row = job_row(submit_args="-v TOKEN=secret job.sh")
    assert "secret" not in shown(Full(TORQUE), row)
    assert (
        shown(Full(TORQUE, wrap=False), row, variables={b"TOKEN": b"secret"}).count("secret") == 2
    )


AWKWARD = {
    b"BASH_FUNC_ml%%": b"() {  eval \"$(lmod '$@')\" <&0\n}",
    b"PS1": b"\x1b[31m\x07\xc2\x9b",
    b"LATIN": b"caf\xe9 \xef\xbf\xbf",
}


def test_json_holds_shell_functions_and_foreign_bytes():
    text = shown(Json(ListingOptions(UTC, json=True)), job_row(), job_row(43), variables=AWKWARD)
    variables = json.loads(text)["Jobs"]["43.hub"]["Variable_List"]
    assert variables["BASH_FUNC_ml%%"] == AWKWARD[b"BASH_FUNC_ml%%"].decode()
    assert variables["LATIN"].startswith("caf\\xe9")


@seeded
@given(st.text(), st.dictionaries(st.binary(), st.binary(), max_size=3))
def test_users_text_cannot_break_a_document_or_drive_a_terminal(name, variables):
    row, variables = job_row(name=name, account=name), variables | AWKWARD
    tables = Tabular(BriefTable(TORQUE)), Tabular(DetailedTable(TORQUE))
    forms = Xml(TORQUE), Json(TORQUE), Full(TORQUE, wrap=False), Delimited(TORQUE, "|"), *tables
    xml, as_json, full, dsv, brief, detailed = (shown(f, row, variables=variables) for f in forms)
    assert ElementTree.fromstring(xml).findtext("Job/Job_Id") == "41.hub"
    assert json.loads(as_json)["Jobs"]["41.hub"].get("Job_Name", "") == name
    assert [text.count("\n") for text in (xml, dsv, brief, detailed)] == [2, 1, 3, 6]
    assert all(line.startswith("    ") for line in full.split("\n")[1:-2])
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", xml + as_json + full + dsv + brief)


def test_xml_nests_resources_and_keeps_epochs():
    job = ElementTree.fromstring(shown(Xml(ListingOptions(UTC, epochs=True)), running())).find(
        "Job"
    )
    assert job.findtext("Resource_List/mem") == "4gb"
    assert job.findtext("Walltime/Remaining") == "3410"
    assert job.findtext("ctime") == str(int(NOON))


def test_a_finished_job_is_c_in_text_and_f_in_json():
    assert re.search(
        "job_state = C\n.*    exit_status = 3\n", shown(Full(TORQUE), finished()), re.S
    )
    job = json.loads(shown(Json(ListingOptions(UTC, json=True)), finished()))["Jobs"]["41.hub"]
    assert (job["job_state"], job["Exit_status"]) == ("F", 3)


def test_pros_dialect_has_pros_letters():
    rows = shown(Tabular(BriefTable(PRO)), finished(), array()).splitlines()
    assert rows[0].startswith("Job id            Name")
    assert [row.split()[4] for row in rows[2:]] == ["F", "B"]


def test_an_array_shows_its_outcome_by_count_and_range():
    assert (
        "    job_array_request = 1-10%2\n"
        "    array_state_count = Queued:3 Held:0 Running:2 Succeeded:3 Failed:1 Deleted:1\n"
        "    array_indices_queued = 8-10\n"
        "    array_indices_running = 6-7\n"
        "    array_indices_succeeded = 1,3-4\n"
        "    array_indices_failed = 2\n"
        "    array_indices_deleted = 5\n"
    ) in shown(Full(TORQUE, wrap=False), array())


def test_a_polled_listing_gives_the_state_of_each_member():
    text = shown(Full(TORQUE, wrap=False, with_members=True), array())
    assert re.findall(r"Job Id: (\S+)", text) == [f"42[{n}].hub" for n in ("", *range(1, 11))]
    assert "".join(re.findall(r"job_state = (.)", text)) == "RCCCCCRRHHH"


def test_percent_done_counts_members_or_walltime():
    rows = shown(Tabular(BriefTable(TORQUE, percent=True)), array(), running()).splitlines()
    assert [row.split()[3] for row in rows[2:]] == ["50", "5"]


@pytest.mark.parametrize(
    ("resources", "ncpus", "nodect", "select"),
    [
        ({}, 1, 1, "1:ncpus=1"),
        ({"ncpus": "4"}, 4, 1, "1:ncpus=4"),
        ({"procs": "3"}, 3, 3, "3:ncpus=1"),
        ({"nodes": "2:ppn=3:gpus=1"}, 6, 2, "2:ncpus=3:ngpus=1"),
        ({"select": "2:ncpus=2+ncpus=1"}, 5, 3, "2:ncpus=2+ncpus=1"),
    ],
)
def test_in_pros_dialect_every_job_has_pros_resources(resources, ncpus, nodect, select):
    row = job_row(resources=resources)
    text = shown(Full(PRO), row)
    assert f"Resource_List.ncpus = {ncpus}\n" in text
    assert f"Resource_List.nodect = {nodect}\n" in text
    [job] = json.loads(shown(Json(ListingOptions(UTC, json=True)), row))["Jobs"].values()
    listed = job["Resource_List"]
    assert (listed["ncpus"], listed["nodect"], listed["select"]) == (ncpus, nodect, select)
    assert listed["place"] in ("free", "scatter")


def test_in_pros_dialect_the_members_of_an_array_have_resources_too():
    text = shown(Full(PRO, with_members=True), array())
    assert text.count("Job Id:") == text.count("Resource_List.ncpus = 1") == 11


def test_a_running_job_has_pros_account_of_its_use_only_in_pros_dialect():
    lines = (
        "exec_vnode = (c01:ncpus=2)+(c02:ncpus=2)",
        "resources_used.ncpus = 4",
        "substate = 42",
    )
    for line in lines:
        assert line in shown(Full(PRO), running())
        assert line not in shown(Full(TORQUE), running())


@pytest.mark.parametrize("user", ["carol@ad.example.com", "LABORATORY-OF-X\\carol"])
@pytest.mark.parametrize("table", [BriefTable(TORQUE), BriefTable(PRO), DetailedTable(TORQUE)])
def test_a_name_with_a_domain_is_shown_whole(table, user):
    row = job_row()
    row = replace(row, job=replace(row.job, owner=replace(row.job.owner, user=user)))
    assert user in shown(Tabular(table), row).split()
