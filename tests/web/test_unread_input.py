"""What a route would not read is refused, since the request then means something else."""

from torsion.client import NewJob, NewTask, State


def test_a_misspelt_filter_does_not_list_every_job(web):
    reply = web.send("GET", "jobs?users=somebody")
    assert reply.status == 422
    assert reply.json["message"].startswith("users: there is no such parameter; this route takes")
    assert web.send("GET", "jobs?user=somebody").json["jobs"] == []


def test_a_request_meant_for_one_task_does_not_reach_the_whole_job(web, client):
    job = client.create_job(NewJob(tasks=[NewTask("true"), NewTask("true")])).job_id
    assert web.send("POST", f"jobs/{job}/cancel?task=2").status == 422
    assert web.send("POST", f"jobs/{job}/submit", {"hold": True}).status == 422
    assert client.job(job).state is State.CONFIGURING
    assert web.send("POST", f"jobs/{job}/submit", {}).status == 204
