"""The Job Manager with 100,000 jobs queued and 5,000 in the history, beside itself with 200."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psutil

from tests.support.browser import chromium, sign_in, visit
from tests.support.cluster import running_cluster
from tests.support.web import Web
from torsion.commands.framework.session import Session
from torsion.model.job.ids import JobRef
from torsion.model.job.spec import JobSpec
from torsion.model.job.task_definition import MAX_BATCH, TaskDefinition
from torsion.protocol.client.replies import Done
from torsion.protocol.client.task_requests import Cancel, CreateJob, CreateJobs
from torsion.protocol.client.task_views import JobAccepted

FEW, ENDED, SENDERS, ROUNDS = 200, 5000, 8, 5
# From the change of address until the page has the element, by the browser's clock.
TIMED = """async ([address, selector]) => {
    const shows = (wanted) => new Promise((done, fail) => {
        const look = () => (document.querySelector(wanted) ? done() : requestAnimationFrame(look));
        setTimeout(fail, 60_000, `${address} never showed ${wanted}`);
        look();
    });
    location.hash = "#/nowhere";
    await shows("main[data-page^=nowhere]");
    const began = performance.now();
    location.hash = address;
    await shows(selector);
    return performance.now() - began;
}"""
VISITS = {
    "the newest 50": ("#/jobs", "tbody tr:nth-child(50)"),
    "50 canceled, the oldest jobs": ("#/jobs?state=Canceled", "tbody tr:nth-child(50)"),
    "the oldest 50": ("#/jobs?before=51", "tbody tr:nth-child(50)"),
    "the one that runs": ("#/jobs?state=Running", "tbody tr"),
    "a search that matches nothing": ("#/jobs?name=absent", ".jobs .empty"),
    "an owner who has no job": ("#/jobs?user=absent", ".jobs .empty"),
    "a state that no job has": ("#/jobs?state=Held", ".jobs .empty"),
    "an ended script's output": ("#/jobs/1", ".stream + .stream .terminal-head form"),
    "a waiting job": ("#/jobs/LAST", ".terminal"),
    "its place in line": ("#/jobs/LAST", ".why li"),
    "its pipeline": ("#/jobs/LAST/pipeline", "main .empty"),
    "the nodes": ("#/nodes", ".heat-map"),
    "the load": ("#/load", ".plot"),
}


def submit(cluster, count, cancel=False):
    """Returns the last job's number."""

    def send(first):
        specs = (JobSpec(name=f"run-{n}") for n in range(first, min(first + MAX_BATCH, count)))
        batch = tuple(CreateJob(spec, (TaskDefinition("true"),), submit=True) for spec in specs)
        with Session(cluster.env["TORSION_SOCKET"], patience=600) as session:
            accepted = session.ask(CreateJobs(batch), JobAccepted)
            for each in (accepted, *accepted.rest) if cancel else ():
                session.ask(Cancel(JobRef(each.job)), Done)
        return accepted.job + len(accepted.rest)

    with ThreadPoolExecutor(SENDERS) as pool:
        return max(pool.map(send, range(0, count, MAX_BATCH)))


def cpu_seconds(daemons):
    return sum(sum(daemon.cpu_times()[:4]) for daemon in daemons)


def measure(browser, web, last):
    """Returns each view's median time, and the daemons' mean processor time, in milliseconds."""
    found, daemons = {}, list(map(psutil.Process, web.cluster.pids().values()))
    with visit(browser, web) as page:
        sign_in(page, web)
        for label, (address, selector) in VISITS.items():
            place, before = (address.replace("LAST", str(last)), selector), cpu_seconds(daemons)
            wall = median(page.evaluate(TIMED, place) for _ in range(ROUNDS))
            found[label] = wall, 1000 * (cpu_seconds(daemons) - before) / ROUNDS
    return found


def main(count=100_000):
    with running_cluster() as cluster, chromium() as browser:
        cluster.qmgr("set server keep_completed = 0")
        web, began = Web(cluster), time.monotonic()
        cluster.submit("echo result; echo oops >&2")
        web.client.wait(1, 600)
        cluster.wait(cluster.submit("sleep 9000", "-l", "nodes=2:ppn=4,walltime=3:00:00"), "R")
        submit(cluster, FEW // 2, cancel=True)
        few = measure(browser, web, submit(cluster, FEW // 2))
        submit(cluster, ENDED - FEW // 2, cancel=True)
        last = submit(cluster, count - FEW // 2)
        print(f"{count:,} jobs after {time.monotonic() - began:.0f} s", flush=True)
        for label, (many, cpu) in measure(browser, web, last).items():
            print(
                f"{label}: {many:.0f} ms ({few[label][0]:.0f} with {FEW}), median of {ROUNDS}; "
                f"the daemons' processor time {cpu:.0f} ms ({few[label][1]:.0f})"
            )


if __name__ == "__main__":
    main()
