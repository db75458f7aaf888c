"""Runs jobs through DRMAA in the directory that it is given, and prints what it saw."""

import json
import sys
import time
from pathlib import Path

import drmaa

work, seen = Path(sys.argv[1]), {}


def template(session, name, script, *arguments):
    (path := work / f"{name}.sh").write_text(script)
    job = session.createJobTemplate()
    job.remoteCommand, job.args, job.jobName = "/bin/sh", [str(path), *arguments], name
    job.outputPath, job.errorPath = f":{work}/{name}.out", ":/dev/null"
    job.jobEnvironment = {"GREETING": "hello"}
    return job


with drmaa.Session() as session:
    job = template(session, "drmaa", "echo $GREETING; exit 3")
    job.jobSubmissionState = drmaa.JobSubmissionState.HOLD_STATE
    job_id = session.runJob(job)
    seen["held"] = session.jobStatus(job_id)
    session.control(job_id, drmaa.JobControlAction.RELEASE)
    seen["status"] = session.wait(job_id, 120).exitStatus

    job = template(session, "bulk", "exit $1", drmaa.JobTemplate.PARAMETRIC_INDEX)
    seen["bulk"] = [
        session.wait(each, 120).exitStatus for each in session.runBulkJobs(job, 1, 2, 1)
    ]

    job_id = session.runJob(template(session, "long", "exec sleep 600"))
    while session.jobStatus(job_id) != drmaa.JobState.RUNNING:
        time.sleep(0.1)
    session.control(job_id, drmaa.JobControlAction.TERMINATE)
    seen["terminated"] = session.wait(job_id, 120).jobId == job_id

print(json.dumps(seen))
