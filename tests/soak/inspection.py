"""What is to be found on the cluster once the faults have stopped."""

import re
import subprocess
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle

from tests.soak.cluster import REDIS, SLOTS, SPOOL, USERS
from tests.soak.evidence import Aftermath, Listed, Submission, now

_USER = next(iter(USERS))
_DRAIN_SECONDS = 120
_SETTLE_SECONDS = 25
_IDS_AT_ONCE = 500
_UNFINISHED = ("qselect", "-s", "EHQRSTW")
_REMAINS = f"""
ps -o user=,args= -u {",".join(USERS)} || true
ps -o pid=,comm= -C pbs_supervisor | tail -n +3  # beyond the fork server and one in reserve
find /sys/fs/cgroup -type d -name 'job-*'
find /sys/fs/cgroup -type d -name 'torsion-node*' -prune | awk -F/ 'seen[$5]++'
find /tmp -maxdepth 1 -name 'pbs.*'
cd {SPOOL}; find aux spool mom_priv/jobs mom_priv/runs -mindepth 1 -name '[0-9]*'
"""


def inspect(cluster, folder, failures):
    """A step that fails is written down, and the others are still taken."""
    found = Aftermath(failures=failures)
    for step in _STEPS:
        began = now()
        try:
            step(cluster, folder, found)
        except Exception:
            found.failures.append(traceback.format_exc())
        print(f"{now() - began:5.0f} s to {step.__name__.replace('_', ' ').strip()}", flush=True)
    folder.add(found)


def _let_the_jobs_end(cluster, folder, found):
    cluster.revive(cluster.hosts)
    _drain(cluster, folder.all(Submission))


def _list_the_jobs(cluster, folder, found):
    ids = [each.id for each in folder.all(Submission) if each.id]
    pages = [ids[first : first + _IDS_AT_ONCE] for first in range(0, len(ids), _IDS_AT_ONCE)]
    with ThreadPoolExecutor(len(cluster.heads)) as pool:
        for jobs in pool.map(partial(_listing, cluster), cycle(cluster.heads), pages):
            found.jobs |= jobs


def _look_at_the_nodes(cluster, folder, found):
    nodes = cluster.shell(cluster.heads[0], "pbsnodes -a").strip().split("\n\n")
    found.busy_nodes = [each for each in nodes if "state = free\n" not in each or " jobs =" in each]
    found.filled_every_slot = _fill_every_slot(cluster)
    found.remains = _once_settled(lambda: _remains(cluster))


def _copy_the_accounting(cluster, folder, found):
    for head in cluster.heads:
        with folder.accounting(head).open("wb") as copy:
            for day in sorted(cluster.path(head, f"{SPOOL}/server_priv/accounting").glob("[!.]*")):
                copy.write(day.read_bytes())


def _copy_the_logs(cluster, folder, found):
    for host, log in cluster.everywhere(lambda host: _log(cluster, host)).items():
        (folder.path / f"{host}.log").write_text(log)
        found.tracebacks += [f"{host}: {line}" for line in log.splitlines() if "Traceback" in line]
        found.in_series += members_in_series(log)


def _time_the_syncs(cluster, folder, found):
    found.synced, found.acknowledged = _trace_a_submission(cluster)


_STEPS = (
    _let_the_jobs_end,
    _list_the_jobs,
    _look_at_the_nodes,
    _copy_the_accounting,
    _copy_the_logs,
    _time_the_syncs,
)


def _drain(cluster, submissions):
    """A held job is left over if its qsub or its qdel failed, and its owner would now delete it."""
    head, deadline = cluster.heads[0], now() + _DRAIN_SECONDS
    for each in submissions:
        if each.held and not each.deleted:
            cluster.run(head, "sh", "-c", f"qselect -s H -N soak{each.key} | xargs -r qdel")
    while now() < deadline:
        unfinished = cluster.run(head, *_UNFINISHED)
        if not (unfinished.stdout or unfinished.returncode):
            return
        time.sleep(1)


def _listing(cluster, head, ids):
    jobs = {}
    for block in cluster.run(head, "qstat", "-f1t", *ids).stdout.split("\n\n"):
        if facts := dict(_WANTED.findall(block)):
            status = int(facts["exit_status"]) if "exit_status" in facts else None
            job_id = block.split("\n")[0].removeprefix("Job Id: ")
            jobs[job_id] = Listed(facts["job_state"], status, facts.get("comment", ""))
    return jobs


_WANTED = re.compile(r"^    (job_state|exit_status|comment) = (.*)$", re.MULTILINE)


def _fill_every_slot(cluster):
    shape = f"nodes={len(cluster.nodes)}:ppn={SLOTS}"
    options = ("-S", "/bin/sh", "-j", "oe", "-o", "/dev/null", "-l", shape, "-W", "block=true")
    done = cluster.run(
        cluster.heads[0], "timeout", "30", "qsub", *options, user=_USER, text="exit 9"
    )
    return done.returncode == 9


def _remains(cluster):
    found = {node: cluster.shell(node, _REMAINS).splitlines() for node in cluster.nodes}
    return [f"{node}: {line}" for node, lines in found.items() for line in lines]


def _once_settled(look):
    """Idle supervisors wait a few seconds for another job."""
    deadline = now() + _SETTLE_SECONDS
    while (found := look()) and now() < deadline:
        time.sleep(2)
    return found


def _log(cluster, host):
    """Without the lines on each job's usual course."""
    files = f"grep -ah -e Traceback -e ';Svr;' -e ';node;' -e ' tasks from ' {SPOOL}/*_logs/*"
    units = " ".join(f"--unit={unit}" for unit in cluster.units(host))
    return cluster.run(host, "sh", "-c", f"{files}; journalctl -o short-monotonic {units}").stdout


def members_in_series(log):
    return sum(map(int, re.findall(r";(\d+) tasks from \d+ to \d+ ended on ", log)))


def _trace_a_submission(cluster):
    """Each sync is made to take long, so a reply that did not wait for it would come first."""
    name, tracers = f"traced{time.time_ns()}", {}
    calls = ("-e", "trace=write,fdatasync", "-e", "inject=fdatasync:delay_enter=200ms")
    for head in cluster.heads:
        target = str(cluster.daemons(head)[REDIS])
        strace = ("strace", "-ttt", "-T", "-s", "100000", "-o", "/tmp/trace", *calls, "-p", target)
        command = cluster.command(head, "timeout", "6", *strace)
        tracers[head] = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        tracers[head].stderr.readline()
    submitted = cluster.run(cluster.nodes[0], "qsub", "-h", "-N", name, user=_USER, text="true")
    acknowledged = time.time() if submitted.stdout else 0.0
    for tracer in tracers.values():
        tracer.communicate()
    cluster.run(cluster.nodes[0], "qdel", submitted.stdout.strip(), user=_USER)
    traces = {head: cluster.shell(head, "cat /tmp/trace") for head in cluster.heads}
    return {head: syncs_of(name, trace) for head, trace in traces.items()}, acknowledged


def syncs_of(name, trace):
    """When each sync of a file ended, from the write to it that holds `name` onwards."""
    files, ends = set(), []
    for at, call, file, rest in re.findall(r"^(\S+) (write|fdatasync)\((\d+)(.*)$", trace, re.M):
        if call == "write" and name in rest:
            files.add(file)
        elif call == "fdatasync" and file in files and (done := re.search(r"= 0.*<(.*)>", rest)):
            ends.append(float(at) + float(done[1]))
    return ends
