"""`torsion simulate` of jobs that asked for the site's own resources."""

import json

from tests.admin.head.simulate.test_simulate import simulate  # noqa: F401

LOG = "".join(
    f"01/05/2026 10:00:00;E;{n}.head;user=ana group=lab queue=batch qtime=1000 start=1000 "
    f"end=1100 exec_host=n1/{n} Resource_List.select=1:gpu_type=a100:scratch=1tb "
    "Resource_List.walltime=00:02:00 Exit_status=0\n"
    for n in (0, 1)
)
POLICY = "create resource scratch type=size,flag=nh\nset node n1 resources_available.scratch=1tb"


def test_a_counted_resource_makes_jobs_wait_once_the_policy_gives_it(simulate, tmp_path):  # noqa: F811
    (tmp_path / "log").write_text(LOG)
    _, out, err = simulate("log", "--json")
    assert (json.loads(out)["jobs"], json.loads(out)["longest_wait"]) == (2, 0)
    assert err == "2 of the jobs ran without scratch, which no node has; give it with --policy\n"
    _, out, err = simulate("log", "--json", "-c", POLICY)
    assert (json.loads(out)["longest_wait"], err) == (100, "")
