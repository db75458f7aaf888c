"""Records what real programs send to a local cluster, for test_replays.py.

Run `python -m tests.libtorque.record` as root, with strace installed and TORSION_TEST_TORQUE set.
"""

import json
import os
import re
import shlex
import sys
from pathlib import Path

from tests.support.libtorque import serving_cluster

RECORDINGS = Path(__file__).with_name("recordings.json")
FIRST_JOB = 7001
_STRACE = "strace -f -qq -yy -xx -s 1000000 -e trace=write,sendto -o"
_SENT = re.compile(r'\(\d+<TCP:\[[^]]*\]>, "([^"]*)"')
_DRMAA = """\
import drmaa
with drmaa.Session() as session:
    job = session.createJobTemplate()
    job.remoteCommand, job.jobName, job.joinFiles = "/bin/true", "drmaa", True
    job.outputPath, job.jobEnvironment = ":/dev/null", {"A": "1"}
    job.jobSubmissionState = drmaa.JobSubmissionState.HOLD_STATE
    session.jobStatus(job_id := session.runJob(job))
    session.control(job_id, drmaa.JobControlAction.TERMINATE)
    session.wait(job_id)"""
_OOD = """\
require "pathname"
%w[errors data_formatter job/script job/adapter job/factory job/adapters/torque]
  .each { |part| require "ood_core/#{part}" }
batch = OodCore::Job::Adapters::Torque::Batch.new(host: "localhost", lib: ARGV[0])
batch.get_job("7001.localhost", filters: [:job_state])
batch.select_jobs(attribs: [{ name: "User_List", value: "root", op: :eq }])
batch.hold_job("7001.localhost")
batch.get_nodes"""
# Each has the user who runs it. Torque's qsub refuses root.
_RUNS = {
    "qsub": ("nobody", "qsub -h -N real -l nodes=1:ppn=2,walltime=90 -v A=1 -W umask=027 -j oe"),
    "qsub of an array": ("nobody", "qsub -t 1-3%2 -W depend=afterok:7001 -r n -p 5"),
    "qalter": ("root", "qalter -N renamed -l mem=1gb 7001"),
    "qstat": ("root", "qstat -f 7001"),
    "qstat of queues": ("root", "qstat -Q"),
    "qselect": ("root", "qselect -N renamed -s H"),
    "qdel": ("root", "qdel -t 2 7002[]"),
    "qmgr": ("root", "qmgr -c 'create queue replayed resources_max.walltime=9:00:00'"),
    "pbsnodes": ("root", "pbsnodes -N replayed node1"),
    "drmaa": ("root", shlex.join([sys.executable, "-c", _DRMAA])),
    "ood_core": ("root", f"ruby -I $TORQUE/ruby -e {shlex.quote(_OOD)} $TORQUE/lib"),
}


def _sent(trace):
    writes = (bytes.fromhex(each.replace("\\x", "")) for each in _SENT.findall(trace.read_text()))
    return [each.decode("latin-1") for each in writes if each]


def main():
    torque, recordings = os.environ["TORSION_TEST_TORQUE"], {}
    variables = f"TORQUE={torque} DRMAA_LIBRARY_PATH={torque}/lib/libdrmaa.so HOME=/tmp"
    variables += f" PYTHONPATH={torque}/python PATH=/usr/bin:/bin PBS_DEFAULT=localhost"
    with serving_cluster(own_path=False) as cluster:
        cluster.qmgr(f"set server next_job_number = {FIRST_JOB}")
        for name, (user, line) in _RUNS.items():
            trace = cluster.work / f"{len(recordings)}.trace"
            line = f"$TORQUE/bin/{line}" if line.startswith(("q", "pbs")) else line
            words = "env", "-i", *variables.split(), "sh", "-c", f"{_STRACE} {trace} {line}"
            cluster.run(*words, input="true\n", user=user, cwd="/tmp")
            recordings[name] = _sent(trace)
        trace = cluster.work / "pbsdsh.trace"
        script = f"{_STRACE} {trace} {torque}/bin/pbsdsh -n 1 /bin/echo replayed"
        cluster.wait(cluster.submit(script, "-l", "nodes=1:ppn=2"))
        recordings["pbsdsh"] = _sent(trace)
    RECORDINGS.write_text(json.dumps(recordings, indent=1) + "\n")


if __name__ == "__main__":
    main()
