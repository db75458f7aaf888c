"""A stand-in for HistoryStore, which keeps in dictionaries what that keeps in Redis."""

from collections import Counter

from torsion.bus.store.history import decode_definition, decode_environment
from torsion.bus.store.history_index import BY_USER
from torsion.protocol.client.job_summary import job_phase, job_view_of
from torsion.protocol.store import commits
from torsion.protocol.store.blobs import blobs_of
from torsion.protocol.store.packs import Contents


class FakeHistoryIndex:
    def __init__(self, history):
        self.history = history

    async def is_complete(self):
        return True

    async def positions(self, key, prefixes, below, since, most):
        def prefix(job):
            return job.owner.user if key == BY_USER else job.spec.account, job_phase(job)

        every = await self.all_positions(below, since, None)
        return [
            [p for p in every if prefix(self.history[p[1]]) == each][:most] for each in prefixes
        ]

    async def all_positions(self, below, since, most):
        every = ((job.ended_at, job.number) for job in self.history.values())
        return sorted((each for each in every if (since, 0) <= each < below), reverse=True)[:most]

    async def dependants(self, parents):
        jobs = self.history.values()
        return {job.number for job in jobs for each in job.dependencies if each.job in parents}


class FakeHistoryStore:
    def __init__(self, history):
        self.history = history
        self.kept = {}
        self._blobs = {}
        self.blob_uses = Counter()
        self._runs = {}
        self._traces = {}
        self.index = FakeHistoryIndex(history)

    def take(self, write):
        match write:
            case commits.Archive(job):
                self.history[job.number] = job
            case commits.Unarchive(number):
                del self.history[number]
            case commits.BlobRef(digest, data):
                self._blobs[digest] = data
                self.blob_uses[digest] += 1
            case commits.BlobUnref(digest):
                self.blob_uses[digest] -= 1
            case commits.TracePacked(number, count):
                del self._traces[number][:count]
            case commits.TraceUnpacked(number, lines):
                self._traces[number][:0] = lines
            case commits.MemberEnded(run):
                self._runs[run.id.job, run.id.task, run.id.member] = run
            case commits.Traced(number, line):
                self._traces.setdefault(number, []).append(line)
            case commits.OutputKept(number, member, data):
                self.kept[number, member] = data

    def contents(self, job):
        """What PackStore would read."""
        own = {each: self._blobs[each] for each in blobs_of(job) if self.blob_uses[each] == 1}
        return Contents(job, self._traces[job.number][:20], own)

    def _in_use(self, digests):
        return [(each, self._blobs[each]) for each in digests if self.blob_uses[each] > 0]

    async def jobs(self, numbers):
        return {number: self.history[number] for number in numbers if number in self.history}

    async def views_below(self, number, most):
        numbers = sorted((each for each in self.history if each < number), reverse=True)
        return [job_view_of(self.history[each]) for each in numbers[:most]]

    async def definitions(self, digests):
        return {digest: decode_definition(data) for digest, data in self._in_use(digests)}

    def variables(self, digests):
        return {digest: decode_environment(data) for digest, data in self._in_use(digests)}

    async def environments(self, digests):
        return self.variables(digests)

    async def jobs_from(self, number, most):
        return await self.jobs(sorted(each for each in self.history if each >= number)[:most])

    async def trace(self, job):
        return self._traces.get(job, [])

    async def member_runs(self, members):
        return list(map(self._runs.get, members))

    async def some_member_runs(self, job, cursor, about):
        runs = [run for key, run in self._runs.items() if key[0] == job]
        return (cursor + about) * (cursor + about < len(runs)), runs[cursor : cursor + about]

    async def outputs(self, job, members):
        return [self.kept.get((job, member), b"") for member in members]
