"""The names of jobs and runs."""

import re

from torsion.model.record import Record

_JOB_ID = re.compile(
    r"(?P<number>[0-9]{1,15})(?P<brackets>\[(?P<member>[0-9]{1,9})?\])?"
    r"(?:\.(?P<server>[\w.-]*))?(?:@(?P<at>[\w.:-]*))?",
    re.ASCII,
)
_TASK_ID = re.compile(r"([0-9]{1,15})(?:\.([0-9]{1,9})(?:\.([0-9]{1,9}))?)?")


class JobRef(Record, frozen=True):
    """A job as a person names it: `6`, `6.`, `6.head.lab`, `6[]`, `6[3].head@head`."""

    number: int
    member: int | None = None
    brackets: bool = False
    server: str = ""
    at: str = ""  # the server to ask

    @staticmethod
    def parse(text: str) -> "JobRef":
        match = _JOB_ID.fullmatch(text.strip())
        if not match:
            raise ValueError(f"illegally formed job identifier: {text}")
        member = int(match["member"]) if match["member"] else None
        server, at = (match["server"] or "").rstrip("."), match["at"] or ""
        return JobRef(int(match["number"]), member, bool(match["brackets"]), server, at)

    def full(self, default_server: str) -> str:
        index = f"[{'' if self.member is None else self.member}]" if self.brackets else ""
        server = self.server or default_server
        return f"{self.number}{index}{server and '.' + server}{self.at and '@' + self.at}"


class TaskRef(Record, frozen=True):
    """`JOB[.TASK[.SUB]]`, with 0 for a part that is left out."""

    job: JobRef
    task: int = 0
    sub: int = 0

    @staticmethod
    def parse(text: str) -> "TaskRef":
        """Also takes a job's id as qsub prints it. Raises ValueError."""
        if match := _TASK_ID.fullmatch(text.strip()):
            task, sub = int(match[2] or 0), int(match[3] or 0)
            if (match[2] and not task) or (match[3] and not sub):
                raise ValueError(f"in {match[0]}, tasks and subtasks count from 1")
            return TaskRef(JobRef(int(match[1])), task, sub)
        if _JOB_ID.fullmatch(text.strip()) and not re.match(r"[0-9]+\.[0-9]+(\.|$)", text.strip()):
            return TaskRef(JobRef.parse(text))
        raise ValueError(f"{text[:60]!r} is not an id; write JOB, JOB.TASK or JOB.TASK.SUB")


class RunId(Record, frozen=True, order=True, array_like=True):
    """One attempt at one member of one task. A plain script is task 1, member 0."""

    job: int
    task: int
    member: int
    attempt: int

    def __str__(self) -> str:
        return f"{self.job}.{self.task}.{self.member}.{self.attempt}"

    def of_member(self, member: int) -> "RunId":
        """The same attempt at another member of the task."""
        return RunId(self.job, self.task, member, self.attempt)
