"""The promises, each as a function that names what breaks it."""

import re
from collections import Counter, defaultdict
from itertools import groupby, pairwise, takewhile
from math import inf

from tests.soak.evidence import FORGETS, GRACE_SECONDS, INTERRUPTS, number_of, status_of

LOST = -4
_DELETED = (265, 271)
_STARTING_SECONDS = 2  # from an order until the script's first line
_RECORDING_SECONDS = 2  # from a script's last line until its end is on the node's disk
_REPEATING_SECONDS = 7  # until a heartbeat has repeated a report that a fault held up
_GROWTH_BYTES = 4 << 20
_STORE_GROWTH_BYTES = 16 << 20  # the receipts and the live jobs come and go
_RECORD = re.compile(
    r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d;([QSERAD]);(\d+(?:\[\d*\])?\.[\w.-]+);([^;]*)"
)


class Judge:
    def __init__(self, evidence):
        self._evidence, self._found = evidence, evidence.aftermath
        self.acknowledged = [each for each in evidence.submissions if each.id]
        self.runs = defaultdict(list)
        for run in sorted(evidence.runs, key=lambda run: run.began):
            self.runs[run.key, run.member].append(run)
        self._submissions = {each.key: each for each in evidence.submissions}
        self._faults = sorted(evidence.faults, key=lambda fault: fault.began)
        self._harms = [fault for fault in self._faults if fault.harm]

    def verdicts(self):
        promises = {
            "no acknowledged job is lost": self._lost_jobs,
            "a submission makes one job, and no number is given twice": self._repeated_jobs,
            "a job with -r n starts at most once": self._second_starts,
            "only a fault of its node makes a job start again": self._needless_reruns,
            "a job deleted while it waits never starts": self._started_though_deleted,
            "no exit status is lost": self._lost_statuses,
            "accounting is whole on every head": self._holes_in_accounting,
            "no slot is leaked": self._leaked_slots,
            "no process, cgroup or file is left behind": lambda: self._found.remains,
            "every host comes back by itself": self._failed_recoveries,
            "no daemon logs a traceback": lambda: self._found.tracebacks,
            "memory is flat": self._growth,
            "a job is synced before its id is printed": self._early_replies,
            "the harness itself does not fail": lambda: self._found.failures,
        }
        return {promise: list(breaches()) for promise, breaches in promises.items()}

    def jobs(self):
        """Each acknowledged job, or member of one: its submission, number, id and runs."""
        for job in self.acknowledged:
            for member in range(1, job.members + 1) if job.members else [0]:
                job_id = job.id.replace("[]", f"[{member}]")
                yield job, member, job_id, self.runs.get((job.key, member), [])

    def _lost_jobs(self):
        if not self.acknowledged:
            yield "no job was acknowledged"
        for _, _, job_id, _ in self.jobs():
            if not (listed := self._found.jobs.get(job_id)):
                yield f"{job_id} is unknown to qstat"
            elif listed.state != "C":
                yield f"{job_id} never ended: {listed.state}, {listed.comment}"

    def _repeated_jobs(self):
        numbers, keys = defaultdict(set), defaultdict(set)
        for each in [*self.acknowledged, *self._evidence.runs]:
            numbers[each.key].add(number_of(each.id))
            keys[number_of(each.id)].add(each.key)
        yield from (f"submission {k} made jobs {n}" for k, n in numbers.items() if len(n) > 1)
        yield from (f"job {n} is submissions {k}" for n, k in keys.items() if len(k) > 1)

    def _second_starts(self):
        once = {each.key for each in self._evidence.submissions if not each.rerunnable}
        for (key, _), runs in self.runs.items():
            if key in once and len(runs) > 1:
                yield f"{runs[0].id} started {len(runs)} times"

    def _needless_reruns(self):
        for runs in self.runs.values():
            for run, again in pairwise(runs):
                excused = any(fault.began <= again.began for fault in self._excuses(run))
                if not excused and not self._was_given_up(again, run):
                    yield f"{run.id} ran again at {again.began}, after {run}"

    def _was_given_up(self, late, other):
        """Whether `late` is the earlier attempt: it froze half started, and began at the thaw."""
        return any(
            fault.kind == "freeze past the grace period"
            and fault.host in late.nodes
            and fault.began + GRACE_SECONDS <= other.began
            and late.began <= fault.ended + _STARTING_SECONDS
            for fault in self._harms
        )

    def _excuses(self, run):
        """The faults that may cost a run, and came to one of its nodes in time to do so."""
        job, spans = self._submissions[run.key], len(run.nodes) > 1
        # A script that never reached its last line would have, but for a freeze of its node.
        ended = run.ended or self._undisturbed(run.began, run.nodes) + job.seconds
        recorded = ended + _RECORDING_SECONDS
        reported = self._undisturbed(ended, run.nodes)
        for fault in self._harms:
            if fault.host in run.nodes and fault.victim in (None, number_of(run.id)):
                # Its other nodes are made ready first, and may be lost before the script starts.
                earliest = job.began if spans or fault.victim else run.began
                if job.began <= fault.began:  # a freeze may have caught it half started
                    earliest -= _STARTING_SECONDS
                latest = reported if spans or fault.harm == FORGETS or not run.ended else recorded
                if fault.harm == INTERRUPTS:
                    latest = run.began + _STARTING_SECONDS
                if earliest <= fault.recovered and fault.began <= latest:
                    yield fault

    def _undisturbed(self, moment, nodes):
        """By when the server has surely heard of what happened on these nodes at `moment`."""
        until = moment + _RECORDING_SECONDS
        for fault in self._faults:
            in_the_way = fault.host in nodes or fault.host.startswith("head")
            if in_the_way and fault.began <= until:
                until = max(until, fault.recovered + _REPEATING_SECONDS)
        return until

    def _started_though_deleted(self):
        return [job_id for job, _, job_id, runs in self.jobs() if job.held and runs]

    def _lost_statuses(self):
        for job, member, job_id, runs in self.jobs():
            listed = self._found.jobs.get(job_id)
            if listed and listed.state == "C" and not self._is_right(job, member, listed, runs):
                yield f"{job_id} has {listed.status} ({listed.comment}) after {runs}"

    def _is_right(self, job, member, listed, runs):
        if job.deleted is not None and listed.status in _DELETED:
            return True
        if listed.status != LOST:
            return listed.status == status_of(job.key, member) and any(run.ended for run in runs)
        if job.rerunnable:
            return False
        if runs:
            return any(_blames(listed, fault) for fault in self._excuses(runs[-1]))
        # Its start was on its way, and nobody can tell that the script never began.
        return any(
            _blames(listed, fault)
            and fault.recovered >= job.began
            and fault.victim in (None, number_of(job.id))
            for fault in self._harms
        )

    def _holes_in_accounting(self):
        if not self._found.accounting:
            yield "there are no files"
        for head, lines in self._found.accounting.items():
            yield from (f"{head}: {hole}" for hole in self._holes(lines))

    def _holes(self, lines):
        records = defaultdict(list)
        for line in lines:
            if record := _RECORD.fullmatch(line):
                records[record[1], record[2]].append(record[3])
            else:
                yield f"damaged: {line[:200]!r}"
        for job in self.acknowledged:
            if (count := len(records["Q", job.id])) != 1:
                yield f"{job.id} has {count} Q records"
        for _, _, job_id, runs in self.jobs():
            starts, ends, reruns = (records[kind, job_id] for kind in "SER")
            listed = self._found.jobs.get(job_id)
            status = listed.status if listed else None
            attempts = Counter(re.search(r"start_count=\d+", each)[0] for each in starts)
            if len(attempts) != len(starts) or len(starts) != len(ends) + len(reruns):
                yield f"{job_id} has {len(starts)} S, {len(ends)} E and {len(reruns)} R records"
            elif len(ends) > 1 or (not ends and status not in (LOST, *_DELETED)):
                yield f"{job_id} has {len(ends)} E records for {len(runs)} runs"
            elif ends and f" Exit_status={status} " not in ends[0]:
                yield f"{job_id} ended with {status}, but its record is {ends[0]}"

    def _leaked_slots(self):
        yield from self._found.busy_nodes
        if not self._found.filled_every_slot:
            yield "a job that asks for every slot did not run"

    def _failed_recoveries(self):
        return [f"{f.host} after {f.kind}: {f.trouble}" for f in self._evidence.faults if f.trouble]

    def memory(self):
        """Each daemon's growth in bytes, and over how many jobs, in its longest life in one role.

        The first third of the life is left out, and so is the time before the last rate of jobs had
        settled. Each end of the rest counts by its smallest sample, since work in progress comes
        and goes and a leak does not.
        """
        samples = sorted(self._evidence.memory, key=lambda each: (each.host, each.daemon))
        lives = [(who, list(life)) for who, life in groupby(samples, _life_of)]
        longest = {}
        for (host, daemon, *_), life in sorted(lives, key=lambda item: _span(item[1])):
            if len(life) >= 3:
                rest = life[len(life) // 3 :]
                settled = list(takewhile(lambda each: not each.settling, reversed(rest)))[::-1]
                sizes = [each.used - each.history for each in (settled[1:] and settled) or rest]
                end = max(1, len(sizes) // 3)
                longest[host, daemon] = min(sizes[-end:]) - min(sizes[:end]), _span(life), life[-1]
        return longest

    def _growth(self):
        if not self.memory():
            yield "too few samples"
        for (host, daemon), (growth, jobs, _) in self.memory().items():
            if growth > (_STORE_GROWTH_BYTES if "redis" in daemon else _GROWTH_BYTES):
                yield f"{daemon} on {host} grew by {growth >> 10} KB in a life of {jobs} jobs"

    def _early_replies(self):
        synced, printed = self._found.synced, self._found.acknowledged
        in_time = [head for head, ends in synced.items() if min(ends, default=inf) <= printed]
        if len(in_time) <= len(synced) // 2:
            yield f"the id was printed at {printed}, and the heads synced at {synced}"


def _blames(listed, fault):
    of_its_kind = ("pbs_worker" in listed.comment) == (fault.harm == INTERRUPTS)
    return of_its_kind and f"lost on {fault.host}: " in listed.comment


def _life_of(sample):
    pid = 0 if "redis" in sample.daemon else sample.pid  # its data outlives its process
    return sample.host, sample.daemon, pid, sample.leads


def _span(life):
    return life[-1].jobs - life[0].jobs
