"""Users who submit jobs, and keep a ledger of the ids that they were given."""

import itertools
import random
import threading
from contextlib import closing
from statistics import mean

from testhosts.power import SHARED_HOME
from tests.soak.cluster import USERS
from tests.soak.doors import Doors, join_the_switch
from tests.soak.evidence import Submission, now
from tests.soak.long_queue import LongQueue

_BACKLOG = 1000  # jobs that have yet to start
_SHAPES = {"plain": 950, "long": 22, "wide": 20, "doomed": 8}
_ARRAY_SIZES = (10, 20, 40, 70, 120, 300, 700, 1500)
# A command costs more than the job that it submits, so most come from a program.
_DOORS = {"program": 93, "qsub": 5, "rest": 2}
_CALM_DOORS = {"program": 990, "qsub": 5, "rest": 5}
_SUBMITTERS_PER_NODE = 2


class Load:
    def __init__(self, cluster, folder, options, usable, progress):
        self.submitted = 0  # jobs that are to run, each member of an array for itself
        self.started = 0  # runs
        self.moved_at = now()  # when the last one started
        self.released_at = 0.0  # when the last jobs of the long queue were
        self.trivial = False  # Then it submits separate trivial jobs, as fast as they run.
        self.calm = False  # The faults are over.
        self.long_queue = LongQueue(cluster, folder)
        self._cluster, self._folder, self._options = cluster, folder, options
        self._usable, self._progress = usable, progress
        self._keys = itertools.count(1)
        self._lock = threading.Lock()
        self._runs = SHARED_HOME / f"runs-{folder.path.name}"
        self._runs.write_text("")
        self._runs.chmod(0o666)
        self._copied, self._backlog = 0, _BACKLOG
        arrays = options.members / mean(_ARRAY_SIZES)
        self._share_of_arrays = arrays / (arrays + 1 - options.members)

    def count_starts(self):
        """Also copies what the runs wrote into the evidence."""
        with self._runs.open("rb") as runs, self._folder.runs.open("ab") as copy:
            runs.seek(self._copied)
            news = runs.read()
            news = news[: news.rfind(b"\n") + 1]
            self._copied += copy.write(news)
        if starts := news.count(b"start "):
            self.started, self.moved_at = self.started + starts, now()
        elif self.submitted >= self.started + self._backlog:
            self._backlog += 1  # A job that was lost on its way to a node never starts.

    def submitters(self):
        """Each stays on one node, so that a fault there holds up only that node's."""
        authority = self._folder.path / "web-ca.crt"
        cluster, runs = self._cluster, f"/home/{self._runs.name}"
        authority.write_text(cluster.shell(cluster.heads[0], "cat /etc/torsion/web-ca.crt"))
        places = zip(cluster.nodes * _SUBMITTERS_PER_NODE, itertools.cycle(USERS))
        for number, (node, user) in enumerate(places):
            dice = random.Random(f"{self._options.seed} submitter {number}")
            doors = Doors(cluster, user, node, runs, self._usable, dice)
            doors.sign_in(str(authority))
            yield doors

    def fill_long_queue(self, submitters):
        self.long_queue.fill(
            submitters, list(itertools.islice(self._keys, self._options.held_jobs))
        )

    def release_from_long_queue(self):
        if self.long_queue.jobs and self.submitted < self.started + self._backlog:
            released = self.long_queue.release_some(self.calm)
            self.released_at = now()
            with self._lock:
                self.submitted += released

    def work(self, doors, stop):
        join_the_switch()
        with closing(doors):
            while not stop.is_set():
                may = self._is_due(doors.user) and doors.node in self._usable(self._cluster.nodes)
                if not (may and self._submit(doors)):
                    stop.wait(0.3)

    def _is_due(self, user):
        if self.submitted >= self.started + self._backlog or (
            self.trivial and self.long_queue.jobs
        ):
            return False
        if self.trivial:  # The users take turns, since a node starts one user's jobs more cheaply.
            return user == list(USERS)[self.submitted // _BACKLOG % len(USERS)]
        return self.submitted < self._options.jobs * self._progress()

    def _submit(self, doors):
        job, doomed = self._draw_job(next(self._keys))
        job.id, job.said = getattr(doors, job.door)(job)
        job.ended, job.host = now(), doors.last_host
        if job.id and doomed:
            job.deleted = not doors.command("qdel", job.id)[1]
        elif job.id:
            with self._lock:
                self.submitted += job.members or 1
        self._folder.add(job)
        return job.id

    def _draw_job(self, key):
        """Returns a job, and whether its owner will delete it."""
        dice = random.Random(f"{self._options.seed} job {key}")
        job = Submission(key, now(), rerunnable=dice.random() < 0.5, calm=self.calm)
        job.door = _draw(_CALM_DOORS if self.trivial else _DOORS, dice)
        if self.trivial:
            return job, False
        match shape := "array" if dice.random() < self._share_of_arrays else _draw(_SHAPES, dice):
            case "array":
                job.door, job.members = "qsub", dice.choice(_ARRAY_SIZES)
                job.rerunnable = dice.random() < 0.8  # Only those start in series, as most do.
                job.seconds = dice.choice((0, 1, 3)) if job.members < 50 else 0
            case "long":
                job.seconds = dice.choice((1, 2, 3, 5, 8, 20))
            case "wide":
                job.nodes, job.seconds = 2, dice.choice((0, 0, 1, 4))
            case "doomed":
                job.held, job.seconds = dice.random() < 0.4, 20
        return job, shape == "doomed"


def _draw(weights, dice):
    return dice.choices(list(weights), weights.values())[0]
