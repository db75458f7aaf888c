"""The Job Manager with 100,000 jobs, half of them in the history, beside itself with 200."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from tests.support.browser import chromium, sign_in, visit
from tests.support.cluster import running_cluster
from tests.support.web import Web
from torsion.commands.framework.session import Session
from torsion.model.job.ids import JobRef
from torsion.model.job.spec import JobSpec
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client.replies import Done
from torsion.protocol.client.task_requests import Cancel, CreateJob
from torsion.protocol.client.task_views import JobAccepted

FEW, SENDERS, ROUNDS = 200, 16, 5
# From the change of address until the page has the element, by the browser's clock.
TIMED = """async ([address, selector]) => {
    const shows = (wanted) => new Promise((done) => {
        const look = () => (document.querySelector(wanted) ? done() : requestAnimationFrame(look));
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
    "50 canceled": ("#/jobs?state=Canceled", "tbody tr:nth-child(50)"),
    "the oldest 50": ("#/jobs?before=51", "tbody tr:nth-child(50)"),
    "one job": ("#/jobs/1", ".terminal"),
    "a search that matches nothing": ("#/jobs?name=absent", ".jobs .empty"),
}


def submit(cluster, numbers):
    def send(share):
        with Session(cluster.env["TORSION_SOCKET"]) as session:
            for number in share:
                spec = JobSpec(name=f"run-{number}")
                request = CreateJob(spec, (TaskDefinition("true"),), submit=True, hold=True)
                job = session.ask(request, JobAccepted).job
                if job % 2:
                    session.ask(Cancel(JobRef(job)), Done)

    with ThreadPoolExecutor(SENDERS) as pool:
        list(pool.map(send, (numbers[first::SENDERS] for first in range(SENDERS))))


def measure(browser, web):
    with visit(browser, web) as page:
        sign_in(page, web)
        return {
            label: median(page.evaluate(TIMED, place) for _ in range(ROUNDS))
            for label, place in VISITS.items()
        }


def main(count=100_000):
    with running_cluster() as cluster, chromium() as browser:
        cluster.qmgr("set server keep_completed = 0")
        web, began = Web(cluster), time.monotonic()
        submit(cluster, range(FEW))
        few = measure(browser, web)
        submit(cluster, range(FEW, count))
        print(f"{count:,} jobs after {time.monotonic() - began:.0f} s", flush=True)
        for label, many in measure(browser, web).items():
            print(
                f"{label}: {many:.0f} ms, {many / few[label]:.1f} times that with {FEW} jobs "
                f"({few[label]:.0f} ms); median of {ROUNDS}"
            )


if __name__ == "__main__":
    main()
