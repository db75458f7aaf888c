"""The Python client, which has a method for each operation of the REST API."""

import operator
import os
import ssl
import time
from collections.abc import Iterable, Iterator
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import BinaryIO, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from torsion.client.bodies import Problem
from torsion.client.cluster import (
    Account,
    AccountList,
    Caller,
    Load,
    Node,
    NodeList,
    Period,
    Queue,
    QueueList,
)
from torsion.client.forms import (
    Cancellation,
    JobChanges,
    Move,
    NewJob,
    NewJobs,
    NewScript,
    NewTask,
    NewTasks,
    Offline,
    Rerun,
)
from torsion.client.output import Match, MatchPage, Output
from torsion.client.repairs import Pipeline, Repair, Use
from torsion.client.work import (
    Accepted,
    AcceptedJobs,
    Event,
    Job,
    JobDetail,
    JobPage,
    Owners,
    Preview,
    Subtask,
    SubtaskPage,
    Task,
    TaskPage,
    Timeline,
    Variables,
)
from torsion.model.job.spec import MAX_DEPENDENCIES
from torsion.model.job.task_definition import MAX_BATCH, MAX_TASKS
from torsion.protocol.client.task_views import Phase, Status

_Answer = TypeVar("_Answer")
_LONGEST_PAUSE = 2.0
_PIECE_BYTES = 1 << 20
_BATCH_LIMITS = MAX_BATCH, MAX_TASKS, MAX_DEPENDENCIES, 1 << 20  # the last is bytes


class ApiError(Exception):
    """`status` is HTTP's, or 0 if there was no answer. `error` is a word for programs.

    `field` names the part of the request that is at fault, or is None.
    After `create_jobs`, `accepted` has the jobs that were stored before the error.
    """

    def __init__(self, status: int, error: str, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.error = error
        self.field = field
        self.accepted: list[Accepted] = []


class Client:
    """Arguments that are left out come from TORSION_URL, TORSION_TOKEN and TORSION_CA_FILE."""

    def __init__(
        self, url: str = "", token: str = "", *, ca_file: str = "", timeout: float = 60.0
    ) -> None:
        self._url = urlsplit((url or os.environ.get("TORSION_URL", "")).strip().rstrip("/"))
        self._token = (token or os.environ.get("TORSION_TOKEN", "")).strip()
        if self._url.scheme not in ("http", "https") or not self._url.netloc:
            raise ValueError("give a URL such as https://head:8443, or set TORSION_URL")
        if not self._token:
            raise ValueError("give a token from `torsion token create`, or set TORSION_TOKEN")
        self._tls = None
        if self._url.scheme == "https":
            authority = ca_file or os.environ.get("TORSION_CA_FILE") or None
            self._tls = ssl.create_default_context(cafile=authority)
        self._timeout = timeout

    def me(self) -> Caller:
        return self._get(Caller, "me")

    def queues(self) -> list[Queue]:
        return self._get(QueueList, "queues").queues

    def accounts(self) -> list[Account]:
        return self._get(AccountList, "accounts").accounts

    def nodes(self) -> list[Node]:
        return self._get(NodeList, "nodes").nodes

    def take_offline(self, node: str, note: str = "") -> None:
        self._send("POST", f"nodes/{quote(node, safe='')}/offline", Offline(note))

    def bring_online(self, node: str) -> None:
        self._send("POST", f"nodes/{quote(node, safe='')}/online")

    def owners(self) -> list[str]:
        return self._get(Owners, "owners").owners

    def load(self, period: Period = "hour") -> Load:
        return self._get(Load, "load", period=period)

    def create_job(self, job: NewJob) -> Accepted:
        return self._post(Accepted, "jobs", job)

    def create_jobs(self, jobs: Iterable[NewJob]) -> list[Accepted]:
        """Creates the jobs in order, in batches. The server stores all of a batch or none of it."""
        accepted: list[Accepted] = []
        # All are read first, so that an error in the caller's generator loses no stored job's id.
        for batch in list(_batches(jobs)):
            try:
                accepted += self._post(AcceptedJobs, "batches", NewJobs(jobs=batch)).jobs
            except ApiError as error:
                error.accepted = accepted
                if accepted:
                    error.add_note(f"the first {len(accepted)} jobs were stored: see `accepted`")
                raise
        return accepted

    def add_tasks(self, job: int, *tasks: NewTask) -> Accepted:
        return self._post(Accepted, f"jobs/{job}/tasks", NewTasks(tasks=list(tasks)))

    def submit_script(self, script: NewScript) -> Accepted:
        return self._post(Accepted, "scripts", script)

    def preview(self, task: NewTask) -> Preview:
        return self._post(Preview, "previews", task)

    def submit(self, job: int) -> None:
        self._send("POST", f"jobs/{job}/submit")

    def modify(self, job: int, changes: JobChanges) -> None:
        self._send("PATCH", f"jobs/{job}", changes)

    def move(self, job: int, queue: str) -> None:
        self._send("POST", f"jobs/{job}/move", Move(queue))

    def hold(self, job: int, task: int = 0, sub: int = 0) -> None:
        """Holds a job, or one subtask."""
        self._send("POST", f"{_path(job, task, sub)}/hold")

    def release(self, job: int, task: int = 0, sub: int = 0) -> None:
        self._send("POST", f"{_path(job, task, sub)}/release")

    def cancel(
        self, job: int, task: int = 0, sub: int = 0, *, how: Cancellation | None = None
    ) -> None:
        self._send("POST", f"{_path(job, task, sub)}/cancel", how)

    def requeue(self, job: int, task: int = 0, sub: int = 0) -> None:
        self._send("POST", f"{_path(job, task, sub)}/requeue")

    def rerun(self, job: int, resources: dict[str, str] | None = None) -> Repair:
        """Reruns what failed, and revives the jobs that ended only because of that."""
        return self._post(Repair, f"jobs/{job}/rerun", Rerun(resources or {}))

    def pipeline(self, job: int) -> Pipeline:
        return self._get(Pipeline, f"jobs/{job}/pipeline")

    def use(self, job: int) -> Use:
        return self._get(Use, f"jobs/{job}/use")

    def jobs(
        self,
        *,
        states: Iterable[Phase] = (),
        statuses: Iterable[Status] = (),
        user: str = "",
        name: str = "",
        queue: str = "",
    ) -> Iterator[Job]:
        """Yields jobs, newest first, and fetches each page when it is needed."""
        where = {
            "state": list(states),
            "status": list(statuses),
            "user": user,
            "name": name,
            "queue": queue,
        }
        cursor: int | None = 0
        while cursor is not None:
            page: JobPage = self._get(JobPage, "jobs", cursor=cursor, **where)
            yield from page.jobs
            cursor = page.next

    def job(self, job: int) -> JobDetail:
        return self._get(JobDetail, f"jobs/{job}")

    def environment(self, job: int) -> dict[str, str]:
        return self._get(Variables, f"jobs/{job}/environment").environment

    def timeline(self, job: int) -> list[Event]:
        return self._get(Timeline, f"jobs/{job}/timeline").events

    def tasks(self, job: int) -> Iterator[Task]:
        cursor: int | None = 0
        while cursor is not None:
            page: TaskPage = self._get(TaskPage, f"jobs/{job}/tasks", cursor=cursor)
            yield from page.tasks
            cursor = page.next

    def subtasks(
        self,
        job: int,
        task: int = 0,
        *,
        states: Iterable[Phase] = (),
        statuses: Iterable[Status] = (),
        output: bool = False,
    ) -> Iterator[Subtask]:
        where = {
            "task": task,
            "state": list(states),
            "status": list(statuses),
            "output": output and "true",
        }
        cursor: str | None = ""
        while cursor is not None:
            page: SubtaskPage = self._get(
                SubtaskPage, f"jobs/{job}/subtasks", cursor=cursor, **where
            )
            yield from page.subtasks
            cursor = page.next

    def subtask(self, job: int, task: int, sub: int = 0) -> Subtask:
        """Includes the kept output. `sub` counts from 1, and is 0 for a basic task."""
        return self._get(Subtask, f"jobs/{job}/tasks/{task}/subtasks/{sub}")

    def output(
        self,
        job: int,
        task: int = 1,
        sub: int = 0,
        *,
        stream: str = "stdout",
        offset: int | None = None,
    ) -> Output:
        """Returns 64 KB of a subtask's output, by default the last, also while it is running."""
        start = "" if offset is None else str(offset)
        return self._get(Output, _output_path(job, task, sub), stream=stream, offset=start)

    def search_output(
        self, text: str, job: int, task: int = 1, sub: int = 0, *, stream: str = "stdout"
    ) -> Iterator[Match]:
        path = f"{_output_path(job, task, sub)}/matches"
        cursor: str | None = ""
        while cursor is not None:
            page: MatchPage = self._get(MatchPage, path, text=text, stream=stream, cursor=cursor)
            yield from page.matches
            cursor = page.next

    def download_output(
        self, file: BinaryIO, job: int, task: int = 1, sub: int = 0, *, stream: str = "stdout"
    ) -> None:
        """Writes all of a stream's file to `file`."""
        query = urlencode({"stream": stream})
        self._send("GET", f"{_output_path(job, task, sub)}/file?{query}", into=file)

    def wait(self, job: int, timeout: float = float("inf")) -> JobDetail:
        """Waits until the job has ended, in any way. The wait survives a restart of the daemons."""
        deadline, pause = time.monotonic() + timeout, 0.05
        while True:
            try:
                if (found := self.job(job)).state.ended:
                    return found
                why = found.reason.cause if found.reason else f"it is {found.state}"
            except ApiError as error:
                if error.error not in ("unavailable", "unreachable", "too_many"):
                    raise
                why = str(error)
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"job {job} has not ended after {timeout:g} s: {why}")
            time.sleep(min(pause, left))
            pause = min(pause * 1.5, _LONGEST_PAUSE)

    def _get(self, answer: type[_Answer], path: str, **query: object) -> _Answer:
        given = urlencode({name: value for name, value in query.items() if value}, doseq=True)
        return msgspec.json.decode(self._send("GET", f"{path}?{given}"), type=answer)

    def _post(self, answer: type[_Answer], path: str, form: object) -> _Answer:
        return msgspec.json.decode(self._send("POST", path, form), type=answer)

    def _send(
        self, method: str, path: str, form: object = None, into: BinaryIO | None = None
    ) -> bytes:
        """Follows no redirect, so the token goes nowhere else."""
        host, seconds = self._url.netloc, self._timeout
        connection = (
            HTTPSConnection(host, timeout=seconds, context=self._tls)
            if self._tls
            else HTTPConnection(host, timeout=seconds)
        )
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        body = None if form is None else msgspec.json.encode(form)
        try:
            connection.request(method, f"{self._url.path}/api/v1/{path}", body, headers)
            reply = connection.getresponse()
            while into and reply.status < 300 and reply.length:
                into.write(piece := reply.read(_PIECE_BYTES))
                if not piece:
                    raise HTTPException("the download broke off")
            content = reply.read()
        except ssl.SSLCertVerificationError as error:
            advice = "set TORSION_CA_FILE to a copy of the cluster's /etc/torsion/web-ca.crt"
            raise ApiError(0, "untrusted", f"{host}: {error.verify_message}; {advice}") from None
        except (OSError, HTTPException) as error:
            raise ApiError(0, "unreachable", f"no answer from {host}: {error}") from None
        finally:
            connection.close()
        if reply.status < 300:
            return content
        try:
            problem = msgspec.json.decode(content, type=Problem)
        except msgspec.DecodeError:
            said = f"{host} answered {reply.status} {reply.reason}; is it torsion_web?"
            raise ApiError(reply.status, "foreign", said) from None
        raise ApiError(reply.status, problem.error, problem.message, problem.field)


def _batches(jobs: Iterable[NewJob]) -> Iterator[list[NewJob]]:
    """Groups the jobs into batches that are each as large as one request may be."""
    batch: list[NewJob] = []
    room: tuple[int, ...] = _BATCH_LIMITS
    for job in jobs:
        takes = 1, len(job.tasks), job.depend.count(":"), len(msgspec.json.encode(job))
        if batch and any(map(operator.gt, takes, room)):
            yield batch
            batch, room = [], _BATCH_LIMITS
        batch.append(job)
        room = tuple(map(operator.sub, room, takes))
    if batch:
        yield batch


def _path(job: int, task: int, sub: int) -> str:
    return f"jobs/{job}" + f"/tasks/{task}" * bool(task or sub) + f"/subtasks/{sub}" * bool(sub)


def _output_path(job: int, task: int, sub: int) -> str:
    return f"jobs/{job}/tasks/{task}/subtasks/{sub}/output"
