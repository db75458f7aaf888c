import pytest

from torsion.formats.torque.accounting_reader import read_accounting, slots_by_host
from torsion.formats.workloads import read_workload
from torsion.model.errors import Refused
from torsion.model.workload import Arrival

STAMP = "03/04/2025 09:05:01"
TIMES = "ctime=900 qtime=950 etime=1000 start=1010 end=1110"
TORQUE = f"""\
{STAMP};Q;7.hub;queue=long
{STAMP};E;7.hub;user=ana group=lab account=grant jobname=two words queue=long {TIMES} \
exec_host=c1/0-3+c2/4-7 exec_gpus=c1-gpu/1+c2-gpu/0 Resource_List.nodes=2:ppn=4:gpus=1:ib \
Resource_List.neednodes=c1:ppn=4+c2:ppn=4 Resource_List.nodect=2 Resource_List.walltime=1:00:00 \
Exit_status=0 resources_used.mem=6404kb
"""
PRO = f"""\
{STAMP};E;8.hub;user=ben group=lab account="deep sea" queue=workq {TIMES} exec_host=c1/0*4+c1/1*4 \
Resource_List.select=2:ncpus=4:mem=1gb Resource_List.ncpus=8 Resource_List.mem=2gb
"""
SWF = """\
; MaxProcs: 64

1 10 -1 300 4 -1 -1  8 600 -1 1 3 2 -1  1 -1 -1 -1
2 20 -1   0 2 -1 -1 -1  -1 -1 1 4 2 -1 -1 -1 -1 -1
3 30 -1  -1 2 -1 -1 -1  -1 -1 5 4 2 -1 -1 -1 -1 -1
"""


def read(*texts):
    return read_workload([("f", text.splitlines(keepends=True)) for text in texts])


def test_a_record_keeps_every_field_even_with_blanks_in_a_value():
    queued, ended = read_accounting(TORQUE.splitlines(), "f")
    assert (queued.kind, queued.job_id, queued.fields) == ("Q", "7.hub", {"queue": "long"})
    assert (ended.stamp, ended.source, ended.fields["jobname"]) == (STAMP, "f:2", "two words")
    assert ended.each("resources_used") == {"mem": "6404kb"}
    assert len(ended.fields) == 18


def test_a_line_that_is_no_record_is_named():
    with pytest.raises(Refused, match="f:2: 'oops' is not"):
        list(read_accounting([f"{STAMP};A;1.hub;", "oops"], "f"))


def test_every_spelling_of_exec_host_is_read():
    assert slots_by_host("a/0+a/2+b/0-2,5+c/0*2+c/1*2") == {
        "a": {0, 2},
        "b": {0, 1, 2, 5},
        "c": {0, 1, 2, 3},
    }


def test_torques_log_gives_the_jobs_and_the_nodes_that_they_ran_on():
    workload = read(TORQUE)
    resources = {"nodes": "2:ppn=4:gpus=1:ib", "walltime": "01:00:00"}
    assert workload.arrivals == [Arrival(1000, 100, resources, "ana", "lab", "grant", "long")]
    nodes = {name: (n.np, n.gpus, n.properties) for name, n in workload.nodes.items()}
    assert nodes == {"c1": (4, 2, ("ib",)), "c2": (8, 1, ("ib",))}


def test_pbs_pros_totals_are_not_counted_twice():
    (arrival,) = read(PRO).arrivals
    assert (arrival.resources, arrival.account) == ({"select": "2:ncpus=4:mem=1gb"}, "deep sea")


def test_a_run_counts_once_however_many_records_tell_of_it():
    workload = read(PRO, "", PRO, PRO.replace("8.hub", "9[].hub"), PRO.replace("=1010", "=1020"))
    assert [arrival.runtime for arrival in workload.arrivals] == [100, 90]
    assert workload.notes == {"were left out: the same run was read already": 1}


@pytest.mark.parametrize("texts", [(SWF, TORQUE), (TORQUE, SWF), (SWF, SWF)])
def test_a_trace_is_not_laid_over_other_records(texts):
    with pytest.raises(Refused, match="replay it alone"):
        read(*texts)


def test_what_cannot_be_replayed_is_counted_by_cause():
    workload = read(
        TORQUE + TORQUE.replace("end=1110", "").replace("7.hub", "9.hub") + "03/04/20\0\0\n"
    )
    assert len(workload.arrivals) == 1
    assert workload.notes == {
        "were left out: they have no end field": 1,
        "were left out: their lines are damaged, as at f:5": 1,
    }


@pytest.mark.parametrize("text", [SWF, SWF.replace("\n", "\r\n"), "\n" + SWF.replace(" ", "\t")])
def test_a_trace_uses_what_was_requested_and_else_what_was_used(text):
    workload = read(text)
    assert workload.arrivals == [
        Arrival(10, 300, {"procs": "8", "walltime": "00:10:00"}, "user3", "group2", "", "q1"),
        Arrival(20, 1, {"procs": "2", "walltime": "00:00:01"}, "user4", "group2"),
    ]
    assert [node.np for node in workload.nodes.values()] == [64]
    assert workload.notes.total() == 2


@pytest.mark.parametrize("line", ["1 10 -1 300", "1,10,300", "1 10 -1 nan" + " 1" * 14])
def test_a_bad_line_of_a_trace_is_named(line):
    with pytest.raises(Refused, match=r"f:6: .* is neither an accounting record nor the 18"):
        read(SWF + line)
