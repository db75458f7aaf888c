"""Orders as the server would give them."""

import os
import pwd

from torsion.model.job.ids import RunId
from torsion.model.job.run import Part, Run
from torsion.model.job.spec import Identity, JobSpec, TaskSpec
from torsion.protocol.mom import Launch, StartRun

SPOOL = "spool-1"


def run_id(job=1, attempt=1):
    return RunId(job, 1, 0, attempt)


def start(job=1, script="", parts=None, directory="/work", attempt=1, spool=SPOOL, **spec):
    me = pwd.getpwuid(os.getuid())
    launch = Launch(
        run=Run(run_id(job, attempt), parts or (Part("node1", (0,)),), 0.0),
        job_id=f"{job}.head",
        job_name="STDIN",
        parent_id=f"{job}.head",
        owner=Identity(me.pw_name, me.pw_uid, "users"),
        spec=JobSpec(**spec),
        task=TaskSpec(),
        output_path=f"head:{directory}/{job}.out",
        error_path=f"head:{directory}/{job}.err",
        queue="batch",
        first_queue="",
        submit_host="head",
        server="head",
        kill_delay=2,
        environment="",
    )
    return StartRun(launch, spool, script.encode())
