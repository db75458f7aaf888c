"""`torsion test`: the smoke test, which runs a short job on each node.

The jobs go to a temporary queue of their own, and are started as qrun would start them. So no ACL,
limit or stopped scheduler of the site's is in their way.
"""

import grp
import os
import pwd
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice

from torsion.admin.host import ssh_test
from torsion.admin.server_queries import all_nodes
from torsion.commands.framework.definition import Arguments
from torsion.commands.framework.session import Session
from torsion.formats.node_ranges import expand_nodes
from torsion.formats.reasons import sentence
from torsion.model.errors import Code, Failure, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.model.job.spec import Identity, JobSpec
from torsion.model.reasons import Reason
from torsion.model.resources import resource_names
from torsion.model.text import one_line
from torsion.protocol.client.replies import (
    Description,
    Done,
    JobListing,
    JobRow,
    NodeRow,
    Submitted,
)
from torsion.protocol.client.requests import (
    MAX_NAMED_JOBS,
    Assignment,
    Configure,
    DeleteJob,
    Describe,
    JobFilter,
    ListJobs,
    QmgrCommand,
    QmgrObject,
    RunJob,
    Submit,
)

Nodes = tuple[str, ...]  # of one test job: a node, or the two ends of a hop
QUEUE = "torsion-test"
OK, SKIPPED, FAILED = "ok", "skipped", "FAILED"
_CHOOSING_NODES = ("feature", "neednodes", "host", "hostlist", "partition", "arch", "opsys", "os")
_SECONDS_TO_REPORT = 30  # for a daemon or a node that has just started
_SECONDS_TO_FINISH = 120


def run(arguments: Arguments) -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the queue is removed
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with Session() as session:
        server = session.ask(Describe(), Description)
        names = list(dict.fromkeys(expand_nodes(arguments.operands) or all_nodes(session)))
        user = _account(arguments.value("--user"))
        smoke_test = SmokeTest(session, server, user, "--offline" in arguments)
        with smoke_test.queue():
            smoke_test.run_jobs([(name,) for name in names])
            passed = [name for name in names if smoke_test.outcomes[name,][0] == OK]
            hops = ssh_test.ring(passed) if "--ssh" in arguments else []
            smoke_test.run_jobs(hops)
        scheduler_running = smoke_test.scheduler_reports()
    for name in names:
        print(one_line(f"{name}: {': '.join(filter(None, smoke_test.outcomes[name,]))}"))
    for hop in hops:
        if (outcome := smoke_test.outcomes[hop])[0] != OK:
            print(one_line(f"ssh from {hop[0]} to {hop[1]}: {': '.join(outcome)}"))
    if good := sum(smoke_test.outcomes[hop][0] == OK for hop in hops):
        print(f"ssh between nodes: {OK} in {good} of {len(hops)} hops")
    elif "--ssh" in arguments and not hops:
        print(f"ssh between nodes: {SKIPPED}: it takes two nodes that have passed")
    if not scheduler_running:
        print(f"pbs_sched: {FAILED}: it is not running, so jobs wait; see its log in sched_logs")
    return int(not scheduler_running or any(v == FAILED for v, _ in smoke_test.outcomes.values()))


def _account(name: str | None) -> pwd.struct_passwd:
    if name and os.geteuid() != 0:
        raise Failure("only root may name the user of the test jobs; leave out --user")
    try:
        return pwd.getpwnam(name or "nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    except KeyError:
        raise Failure(f"there is no user {name or 'nobody'} here; name one with --user") from None


@dataclass
class SmokeTest:
    session: Session
    server: Description
    account: pwd.struct_passwd
    offline: bool = False
    outcomes: dict[Nodes, tuple[str, str]] = field(default_factory=dict)
    waiting: list[Nodes] = field(default_factory=list)
    running: dict[int, tuple[Nodes, float]] = field(default_factory=dict)  # with a deadline, by job
    began: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._user, uid = self.account.pw_name, self.account.pw_uid
        group = str(self.account.pw_gid)
        with suppress(KeyError):  # a directory need not give a user's first group a name
            group = grp.getgrgid(self.account.pw_gid).gr_name
        self._run_as = Identity(self._user, uid, group) if os.geteuid() == 0 else None

    def run_jobs(self, jobs: Sequence[Nodes]) -> None:
        self.waiting = list(jobs)
        while self.waiting or self.running:
            self.start_some()
            time.sleep(0.1)
            self.collect()

    @contextmanager
    def queue(self) -> Iterator[None]:
        # It is never started, so that the scheduler leaves its jobs alone.
        settings = {"queue_type": "Execution", "keep_completed": "0", "enabled": "True"}
        settings |= {"acl_user_enable": "True", "acl_users": self._user}
        assignments = tuple(Assignment(name, "=", value) for name, value in settings.items())
        left_over = any(queue.name == QUEUE for queue in self.server.queues)
        verb = "set" if left_over else "create"
        self.session.ask(
            Configure((QmgrCommand(verb, QmgrObject.QUEUE, (QUEUE,), assignments),)), Done
        )
        try:
            yield
        finally:
            for number in list(self.running):
                self._purge(number)
            # Once the queue has gone, its jobs would be listed for the server's keep_completed.
            listing, deadline = ListJobs(where=JobFilter(queue=QUEUE)), time.monotonic() + 5
            while self.session.ask(listing, JobListing).rows and time.monotonic() < deadline:
                time.sleep(0.1)
            with suppress(Refused):  # another test is using it, and will remove it
                self.session.ask(
                    Configure((QmgrCommand("delete", QmgrObject.QUEUE, (QUEUE,)),)), Done
                )

    def start_some(self) -> None:
        rows = all_nodes(self.session) if self.waiting else {}
        # A node may have only one slot, so it gets one test job at a time.
        busy = {name for nodes, _ in self.running.values() for name in nodes}
        for nodes in self.waiting[:]:
            try:
                if busy.intersection(nodes) or not self._settle_or_start(nodes, rows):
                    continue
            except Refused as refusal:
                if refusal.code is Code.USER_QUEUE_FULL and self.running:
                    return
                # A hop's nodes have passed, so only the site's rules for wide jobs can refuse it.
                label = SKIPPED if refusal.code is Code.UNAVAILABLE or nodes[1:] else FAILED
                self.outcomes[nodes] = label, refusal.detail
            busy.update(nodes)
            self.waiting.remove(nodes)

    def collect(self) -> None:
        jobs = tuple(map(JobRef, islice(self.running, MAX_NAMED_JOBS)))
        for row in self.session.ask(ListJobs(jobs), JobListing).rows if jobs else ():
            nodes, deadline = self.running[row.job.number]
            if outcome := _outcome(row, time.monotonic() > deadline):
                self.outcomes[nodes] = outcome
                self._purge(row.job.number)
        for job in jobs:  # with no history kept, a job that has ended is simply gone
            if job.number in self.running and time.monotonic() > self.running[job.number][1] + 5:
                self.outcomes[self.running.pop(job.number)[0]] = FAILED, "the job has vanished"

    def scheduler_reports(self) -> bool:
        while not self.session.ask(Describe(), Description).scheduler_running:
            if time.monotonic() > self.began + _SECONDS_TO_REPORT:
                return False
            time.sleep(0.2)
        return True

    def _settle_or_start(self, nodes: Nodes, rows: Mapping[str, NodeRow]) -> bool:
        """Starts the job or records why it cannot. Returns False to try again later."""
        for row in map(rows.get, nodes):
            if row is None:
                outcome = FAILED, "the server has no such node; run site.yml on the server"
            elif row.node.offline and not self.offline:
                outcome = SKIPPED, f"it is offline; {row.node.note}".rstrip("; ")
            elif row.node.down or row.node.fault:
                if time.monotonic() < self.began + _SECONDS_TO_REPORT:
                    return False
                outcome = FAILED, _why(row.reason)
            elif "job-exclusive" in row.states:
                outcome = SKIPPED, "it reports in, but is full of jobs"
            else:
                continue
            self.outcomes[nodes] = outcome
            return True
        self._start(nodes)
        return True

    def _start(self, nodes: Nodes) -> None:
        # A hop's job has both nodes, since a node may admit only those who have a job there.
        command = ssh_test.command(nodes[1]) if nodes[1:] else ("/bin/true",)
        spec = JobSpec(
            name="torsion-test",
            resources=self._modest_request(nodes),
            init_dir="/",
            output_path=os.devnull,
            error_path=os.devnull,
            mail_points="n",
        )
        submit = Submit(spec, queue=QUEUE, command=command, run_as=self._run_as)
        job = JobRef.parse(self.session.ask(submit, Submitted).id)
        self.running[job.number] = nodes, time.monotonic() + _SECONDS_TO_FINISH
        try:
            self.session.ask(RunJob(job, hosts="+".join(nodes), offline=self.offline), Done)
        except Refused:
            self._purge(job.number)
            raise

    def _modest_request(self, nodes: Nodes) -> dict[str, str]:
        """Overrides each default of the server's that this node might not meet."""
        request = {"nodes": "+".join(nodes)}
        for name, value in self.server.settings.each("resources_default").items():
            if name in _CHOOSING_NODES:
                request[name] = "|".join(nodes)
            elif name == "gres":
                request[name] = "gpu:0"
            elif name in ("mem", "pmem"):
                request[name] = min(
                    value, "128mb", key=lambda size: resource_names.amount(name, size) or 0
                )
            elif name in ("gpus", "ngpus") or (
                name not in resource_names.KNOWN and value.isdigit()
            ):
                request[name] = "0"
        return request

    def _purge(self, number: int) -> None:
        with suppress(Refused):  # it has ended
            self.session.ask(DeleteJob(JobRef(number), purge=True), Done)
        del self.running[number]


def _outcome(row: JobRow, overdue: bool) -> tuple[str, str] | None:
    if row.state is JobState.COMPLETE and row.exit_status == 0:
        return OK, ""
    if row.state is JobState.COMPLETE and (cause := ssh_test.cause(row.exit_status)):
        return FAILED, cause
    if row.state not in (JobState.RUNNING, JobState.EXITING):
        return FAILED, f"{_why(row.reason)} (see tracejob {row.id})"
    return (FAILED, f"job {row.id} did not end in {_SECONDS_TO_FINISH} s") if overdue else None


def _why(reason: Reason | None) -> str:
    return sentence(reason) if reason else "no cause is known"
