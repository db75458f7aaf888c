"""Users who submit jobs, and keep a ledger of the ids that they were given."""

import itertools
import random
import threading
from contextlib import closing
from math import inf

from testhosts.power import SHARED_HOME
from tests.soak.cluster import USERS
from tests.soak.doors import Doors, join_the_switch
from tests.soak.evidence import Submission, now

_BACKLOG = 600  # jobs that have yet to start
_SHAPES = {"plain": 950, "long": 22, "wide": 20, "doomed": 8}
# A command costs half as much again as the job that it submits, so most come from a program.
_DOORS = {"program": 88, "qsub": 10, "rest": 2}


class Load:
    def __init__(self, cluster, folder, options, usable, progress):
        self.submitted = 0  # jobs that are to run, each member of an array for itself
        self.paced = True  # by the campaign's timetable
        self._cluster, self._folder, self._options = cluster, folder, options
        self._usable, self._progress = usable, progress
        self._keys = itertools.count(1)
        self._lock = threading.Lock()
        self._runs = SHARED_HOME / f"runs-{folder.path.name}"
        self._runs.write_text("")
        self._runs.chmod(0o666)
        self._started = self._copied = 0

    def started(self):
        """How many runs have begun. Also copies what they wrote into the evidence."""
        with self._lock, self._runs.open("rb") as runs, self._folder.runs.open("ab") as copy:
            runs.seek(self._copied)
            news = runs.read()
            news = news[: news.rfind(b"\n") + 1]
            self._copied += copy.write(news)
            self._started += news.count(b"start ")
            return self._started

    def submitters(self):
        """Three for each user, so that a request which a fault holds up does not stop the load."""
        authority = self._folder.path / "web-ca.crt"
        head, runs = self._cluster.heads[0], f"/home/{self._runs.name}"
        authority.write_text(self._cluster.shell(head, "cat /etc/torsion/web-ca.crt"))
        for number, user in enumerate([*USERS] * 3):
            dice = random.Random(f"{self._options.seed} submitter {number}")
            doors = Doors(self._cluster, user, runs, self._usable, dice)
            doors.sign_in(str(authority))
            yield doors

    def work(self, doors, stop):
        join_the_switch()
        with closing(doors):
            while not stop.is_set():
                due = self._options.jobs * self._progress() if self.paced else inf
                if self.submitted < min(due, self._started + _BACKLOG):
                    self._submit(doors)
                elif not stop.wait(0.3):
                    self.started()

    def _submit(self, doors):
        key = next(self._keys)
        dice = random.Random(f"{self._options.seed} job {key}")
        job = Submission(key, now(), door=_draw(_DOORS, dice), rerunnable=dice.random() < 0.5)
        match shape := "array" if dice.random() < self._options.arrays else _draw(_SHAPES, dice):
            case "array":
                job.door, job.members = "qsub", dice.randint(20, 120)
            case "long":
                job.seconds = dice.choice((1, 2, 3, 5, 8, 20))
            case "wide":
                job.nodes, job.seconds = 2, dice.choice((0, 0, 1, 4))
            case "doomed":
                job.held, job.seconds = dice.random() < 0.4, 20
        job.id, job.said = getattr(doors, job.door)(job)
        job.ended, job.host = now(), doors.last_host
        if job.id and shape == "doomed":
            job.deleted = not doors.command("qdel", job.id)[1]
        elif job.id:
            with self._lock:
                self.submitted += job.members or 1
        self._folder.add(job)


def _draw(weights, dice):
    return dice.choices(list(weights), weights.values())[0]
