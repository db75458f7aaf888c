import re

from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.server import Server
from torsion.formats.explanations import explain_job
from torsion.protocol.client.requests import ListJobs
from torsion.protocol.client.sched_queries import Explanation, ShareOfUse

POINTS = st.floats(-1e6, 1e6)


def waiting_row():
    server = Server()
    server.submit()
    return server.query(ListJobs()).rows[0]


ROW = waiting_row()


@given(POINTS, POINTS, POINTS)
@example(0.4, 0.4, 0.4)
@example(1.5, 1.5, -0.6)
def test_the_points_shown_add_up_to_the_priority_shown(age, size, share):
    line = Explanation(
        job=1,
        place=1,
        line=1,
        points={"queue": 10, "age": age, "size": size},
        shares=(ShareOfUse("user", "ana", 50, 50, share),),
    )
    told = explain_job(ROW, None, line, 0, None)
    shown = {what: int(points) for points, what in re.findall(r"([-+]\d+) for (\w+)", told)}
    assert f"with priority {sum(shown.values())}\n" in told
    exact = {"the": 10, "time": age, "size": size, "fair": share}
    assert all(abs(shown.get(what, 0) - points) <= 1 for what, points in exact.items())
    assert shown["the"] == 10
