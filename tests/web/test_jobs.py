"""Jobs through the REST API, with the Python client."""

from itertools import islice

import pytest

from tests.support.cluster import until
from tests.support.web import Web
from torsion.client import ApiError, JobChanges, NewJob, NewScript, NewTask, State, Sweep
from torsion.model.job.task_definition import MAX_BATCH


def start(client, *tasks, **fields):
    return client.create_job(NewJob(tasks=list(tasks), submit=True, **fields)).job_id


def refusal(act, *arguments):
    with pytest.raises(ApiError) as caught:
        act(*arguments)
    return caught.value


def test_the_fourth_subtask_of_a_sweep_from_0_is_the_run_for_3(cluster, client):
    sweep = NewTask("echo rate 1.0* in $PWD", sweep=Sweep(0, 9))
    preview = client.preview(sweep)
    assert (preview.total, preview.subtasks[3].command) == (10, "echo rate 1.03 in $PWD")
    job = client.create_job(NewJob(name="<b>rates</b> é", workdir=str(cluster.work))).job_id
    assert client.job(job).state is State.CONFIGURING
    assert client.add_tasks(job, sweep).task_ids == [1]
    client.submit(job)
    ended = client.wait(job, 60)
    assert (ended.name, ended.state, ended.counts.finished) == ("<b>rates</b> é", "Finished", 10)
    assert ended.created_at <= ended.submitted_at <= ended.started_at <= ended.ended_at
    fourth = client.subtask(job, 1, 4)
    assert (fourth.id, fourth.value) == (f"{job}.1.4", 3)
    assert fourth.output == client.output(job, 1, 4).text == f"rate 1.03 in {cluster.work}\n"
    outputs = [each.output.split()[1] for each in client.subtasks(job, output=True)]
    assert outputs == [f"1.0{rate}" for rate in range(10)]
    assert [task.sweep.end for task in client.tasks(job)] == [9]
    assert client.timeline(job)
    for task, sub in ((1, 0), (1, 11), (2, 0)):
        assert refusal(client.subtask, job, task, sub).status == 404


def test_a_sweep_of_a_million_is_previewed_and_paged(web, client):
    sweep = NewTask("echo ***", sweep=Sweep(1, 1_000_000))
    commands = [each.command for each in client.preview(sweep).subtasks]
    assert (len(commands), commands[0], commands[-1]) == (10, "echo 001", "echo 1000000")
    job = start(client, sweep, hold=True)
    assert [each.value for each in islice(client.subtasks(job), 250)] == list(range(1, 251))
    last = web.send("GET", f"jobs/{job}/subtasks?cursor=1.999999").json
    assert ([each["value"] for each in last["subtasks"]], last["next"]) == ([999999, 10**6], None)
    assert web.send("POST", f"jobs/{job}/tasks/1/subtasks/0/cancel").status == 404
    client.cancel(job, 1, 7)
    assert [each.value for each in client.subtasks(job, states=[State.CANCELED])] == [7]
    client.cancel(job)
    assert client.wait(job, 60).state is State.CANCELED


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([NewTask("true"), NewTask("true", sweep=Sweep(9, 0))], "backwards"),
        ([NewTask("true", depends_on=["nobody"])], "nobody"),
        ([NewTask("true", a, depends_on=[b]) for a, b in ("ab", "ba")], "cycle"),
    ],
)
def test_a_bad_job_is_refused_with_its_cause_and_leaves_nothing(client, tasks, cause):
    refused = refusal(client.create_job, NewJob(name="half", tasks=tasks, submit=True))
    assert refused.status == 422
    assert cause in str(refused)
    assert list(client.jobs(name="half")) == []


def held(command, **fields):
    return NewJob(tasks=[NewTask(command)], submit=True, hold=True, **fields)


def test_many_jobs_are_stored_in_order_in_few_requests(cluster, client):
    accepted = client.create_jobs(held(f"echo {n}") for n in range(2 * MAX_BATCH + 1))
    ids = [each.job_id for each in accepted]
    assert ids == list(range(ids[0], ids[0] + 2 * MAX_BATCH + 1))
    (log,) = (cluster.dir / "server/web_logs").iterdir()
    until(lambda: log.read_text().count("POST /api/v1/batches 201") == 3)
    client.release(ids[150])
    client.wait(ids[150], 60)
    assert client.subtask(ids[150], 1).output == "150\n"
    cluster.run("qdel", *ids[:150], *ids[151:])
    assert client.create_jobs([]) == []


def test_a_bad_job_stops_its_batch_and_the_error_has_the_jobs_before_it(cluster, client):
    wide = NewJob(tasks=[NewTask("true")] * 999)
    error = refusal(
        client.create_jobs, [wide, held("true"), held("true"), held("true", queue="no")]
    )
    assert "job 2 of these: " in str(error)
    first, last = (each.job_id for each in error.accepted)
    assert next(client.jobs()).id == last
    cluster.run("qdel", first, last)


def test_hold_modify_release_and_requeue(cluster, client):
    flaky = NewTask("echo * >> runs; test * != 2 -o -e mended", sweep=Sweep(1, 3))
    job = client.create_job(NewJob(tasks=[flaky], workdir=str(cluster.work))).job_id
    client.hold(job)
    client.submit(job)
    client.modify(job, JobChanges(name="flaky", max_cores=1))
    held = client.job(job)
    assert (held.state, held.holds, held.name, held.max_cores) == ("Queued", "u", "flaky", 1)
    assert "hold" in held.reason.kind or "held" in held.reason.kind
    client.release(job)
    assert client.wait(job, 60).state is State.FAILED
    assert refusal(client.submit, job).status == 409
    (cluster.work / "mended").touch()
    client.requeue(job)
    assert client.wait(job, 60).state is State.FINISHED
    assert (cluster.work / "runs").read_text().split() == ["1", "2", "3", "2"]


def test_the_list_is_filtered_and_paged_newest_first(cluster, web, client):
    made = [start(client, NewTask("true"), name=f"Paged {n}", hold=True) for n in range(3)]
    made.append(int(cluster.submit("true", "-h", "-N", "paged").partition(".")[0]))
    first = web.send("GET", "jobs?name=PAGED&limit=3").json
    rest = web.send("GET", f"jobs?name=PAGED&limit=3&cursor={first['next']}").json
    assert [job["id"] for job in first["jobs"] + rest["jobs"]] == made[::-1]
    assert (first["jobs"][0]["kind"], rest["next"]) == ("script", None)
    client.cancel(made[1])
    assert [job.id for job in client.jobs(name="paged", states=[State.CANCELED])] == [made[1]]
    assert list(client.jobs(name="paged", user="somebody")) == []


def test_a_running_script_shows_its_output_and_one_behind_it_its_start(cluster, web, client):
    script = "#PBS -l nodes=2:ppn=4,walltime=1:00:00\nprintf 'one \\303'; echo two >&2; sleep 600"
    first, second = (
        client.submit_script(NewScript(script, workdir=str(cluster.work))).job_id for _ in "12"
    )
    until(lambda: client.output(first, stream="stderr").text == "two\n")
    live = client.output(first)
    assert (live.source, live.text, live.next_offset) == ("live", "one ", 4)
    assert {(node.state, *node.job_ids) for node in client.nodes()} == {("full", first)}
    assert client.load().current.cores_busy == 8
    outlook = until(lambda: client.job(second).outlook)
    wait = outlook.start_at - client.job(first).started_at
    assert (outlook.place, round(wait.total_seconds() / 3600)) == (1, 1)
    for job in (second, first):
        client.cancel(job)
        client.wait(job, 60)
    assert client.output(first).path == f"{cluster.work}/script.o{first}"


def test_a_script_is_read_as_qsub_reads_it(cluster, client):
    script = "\ufeff#!/bin/sh\r\n#PBS -N mine -l walltime=10\r\n#PBS -o out\r\necho $GREETING\r\n"
    options = ["-v", "GREETING=hello", "-W", "block=true"]
    form = NewScript(script, "a.pbs", str(cluster.work), resources="mem=1gb", options=options)
    accepted = client.submit_script(form)
    assert "a.pbs line 2: walltime=10 means 10 seconds" in " ".join(accepted.warnings)
    job = client.wait(accepted.job_id, 60)
    assert (job.name, job.resources["mem"], job.state) == ("mine", "1gb", "Finished")
    assert (cluster.work / "out").read_text() == "hello\n"


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        (NewScript("#PBS -l waltime=1\ntrue"), "script line 1"),
        (NewScript("true", queue="nowhere"), "no queue 'nowhere'"),
        (NewScript("true", workdir="/no/such"), "/no/such"),
        (NewScript("true", workdir=r"\\no\such"), "path_map does not cover"),
        (NewScript("true", options=["/etc/passwd"]), "options only"),
        (NewScript("true", options=["-u", "daemon"]), "runs as you"),
        (NewScript("#PBS -I\ntrue"), "terminal"),
    ],
)
def test_a_bad_script_is_refused_with_its_cause(client, form, cause):
    refused = refusal(client.submit_script, form)
    assert refused.status == 422
    assert cause in str(refused)


def test_a_script_may_start_in_a_windows_directory(cluster, client):
    cluster.qmgr(rf'set server path_map += "W:={cluster.work}"')
    job = client.submit_script(NewScript("true", workdir="w:\\", options=["-h"])).job_id
    assert client.job(job).workdir == str(cluster.work)
    client.cancel(job)


def test_a_time_that_is_only_a_number_is_refused(web):
    assert "2026-01-31T" in web.send("GET", "jobs?since=2026").json["message"]
    assert web.send("GET", "jobs?since=2999-01-01T00:00:00Z").json["jobs"] == []


def test_a_wrong_method_is_told_all_the_right_ones(web):
    reply = web.send("PUT", "jobs")
    assert (reply.status, reply.headers["Allow"]) == (405, "GET, POST")


def test_a_script_cannot_pass_by_the_submit_filter(cluster, client):
    settings = cluster.dir / "server/torque.cfg"
    settings.write_text("SUBMITFILTER /bin/cat\n")
    try:
        assert "submit filter" in str(refusal(client.submit_script, NewScript("true")))
    finally:
        settings.unlink()


def test_a_request_has_exactly_its_users_rights(cluster, users):
    ann, bob = (Web(cluster, user).client for user in users)
    assert (ann.me().user, ann.me().role) == (users[0], "user")
    job = start(ann, NewTask("id -un; pwd # secret"))
    ann.wait(job, 60)
    assert ann.subtask(job, 1).output.split() == [users[0], ann.me().home]
    seen = bob.subtask(job, 1)
    assert (seen.command, seen.output, bob.output(job).text) == ("", "", "")
    assert not bob.job(job).controllable
    for act in (bob.requeue, bob.hold, bob.timeline):
        assert refusal(act, job).status == 403
    cluster.qmgr("set server query_other_jobs = False")
    assert (list(bob.jobs()), refusal(bob.job, job).status) == ([], 403)


def test_a_script_works_in_a_home_that_the_daemon_cannot_enter(cluster, users):
    client = Web(cluster, users[0]).client
    cluster.run("sh", "-c", "mkdir -p ~/a/b/logs; chmod 700 ~", user=users[0])
    script = NewScript("#PBS -d b -o logs/out\npwd", workdir="~/a")
    accepted, home = client.submit_script(script), client.me().home
    client.wait(accepted.job_id, 60)
    assert accepted.warnings == []
    assert cluster.run("cat", f"{home}/a/b/logs/out").stdout == f"{home}/a/b\n"
