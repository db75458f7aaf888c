"""A site's own resources and OpenPBS's settings, on a live cluster."""

from tests.support import openpbs

SCRIPT = """\
#!/bin/sh
#PBS -l select=1:ncpus=1:gpu_type=a100:scratch=200gb
#PBS -l storage=proj/x1+proj/x2
#PBS -l wd
echo "$PWD $FLAVOUR"
"""


def test_an_openpbs_dump_loads_and_its_jobs_run(cluster):
    cluster.qmgr(openpbs.SERVER + openpbs.NODES)
    cluster.qmgr(
        "create resource storage type=string\n"
        'set node node2 resources_available.gpu_type="a100,ampere",resources_available.Qlist=work\n'
        "set node node2 resources_available.scratch=2tb\n"
        'set server default_qsub_arguments = "-V -N site -j oe"'
    )
    job = cluster.wait(cluster.submit(SCRIPT, "-o", "said", env={"FLAVOUR": "mint"}))
    assert (cluster.work / "said").read_text().endswith(f"{cluster.work} mint\n")
    assert (job["Job_Name"], job["exec_host"]) == ("site", "node2/0")
    assert job["Resource_List.storage"] == "proj/x1+proj/x2"
    refused = cluster.run("qsub", input=SCRIPT.replace("a100", "h100"), check=False)
    assert "line 2: " in refused.stderr
    assert "the values of gpu_type are: a100, ampere" in refused.stderr
    cluster.wait(cluster.submit(SCRIPT + "sleep 600\n"), "R")
    shown = cluster.run("pbsnodes", "node2").stdout
    assert "resources_available.scratch = 2tb" in shown
    assert "resources_assigned.scratch = 200gb" in shown
