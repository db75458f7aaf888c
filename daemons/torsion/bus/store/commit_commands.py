"""Turns a commit into commands for commit.lua. Writes to the same key share one command."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import msgspec

from torsion.bus import redis_keys
from torsion.bus.connection import Command, Word
from torsion.bus.store import history_index
from torsion.model.job.job import Job
from torsion.protocol.client.job_summary import job_view_of
from torsion.protocol.store import commits
from torsion.protocol.store.blobs import blobs_of
from torsion.protocol.store.purged_job import PurgedJob
from torsion.protocol.store.tables import Table

EncodedChange = tuple[Table, str, bytes | None]

_TRACE_LINES_KEPT = 1000
_MAIL_KEPT = 10_000
RECORDS_KEPT_FOR_STANDBY = 200_000
# What a job's entries in the hashes and sorted sets take, with the allocator's rounding.
_HISTORY_OVERHEAD_BYTES = 480
# Lua passes at most 8,000 arguments to a function. The number is even, so that no pair is split.
_MOST_WORDS = 4000

_encode = msgspec.msgpack.Encoder().encode


def of_rows(changes: Iterable[EncodedChange]) -> Iterator[Command]:
    """A commit changes a row only once, so the order of these commands does not matter."""
    put: defaultdict[Table, list[Word]] = defaultdict(list)
    removed: defaultdict[Table, list[Word]] = defaultdict(list)
    for table, key, value in changes:
        if value:
            put[table] += key, value
        else:
            removed[table].append(key)
    for verb, tables in (("HSET", put), ("HDEL", removed)):
        for table, words in tables.items():
            yield from _in_batches((verb, redis_keys.table(table)), words)


def of_writes(writes: Iterable[commits.Write], host: str, heads: Sequence[str]) -> list[Command]:
    commands: list[Command] = []
    traces: defaultdict[int, list[Word]] = defaultdict(list)
    members: defaultdict[int, list[Word]] = defaultdict(list)
    blobs: dict[str, bytes] = {}
    uses: Counter[str] = Counter()
    records: list[Word] = []
    archived: dict[int, Job] = {}
    unarchived: list[Job] = []
    for write in writes:
        match write:
            case commits.Traced():
                traces[write.job].append(_encode(write.line))
            case commits.Accounted():
                records.append(_encode(write))
            case commits.MemberEnded(run):
                members[run.id.job] += f"{run.id.task}.{run.id.member}", _encode(run)
            case commits.BlobRef():
                blobs[write.digest] = write.data
                uses[write.digest] += 1
            case commits.BlobUnref():
                uses[write.digest] -= 1
            case commits.Archive():
                archived[write.job.number] = write.job
            case commits.Unarchive():
                unarchived.append(write.stored)
            case commits.TracePacked():
                commands.append(("LTRIM", redis_keys.trace(write.job), write.count, -1))
            case commits.TraceUnpacked():
                if write.lines:
                    last_first = map(_encode, reversed(write.lines))
                    commands.append(("LPUSH", redis_keys.trace(write.job), *last_first))
            case _:
                commands += _unbatched(write)
    for number, words in members.items():
        commands += _in_batches(("HSET", redis_keys.members(number)), words)
    for number, lines in traces.items():
        commands.append(
            ("TRACE", redis_keys.trace(number), _TRACE_LINES_KEPT, *lines[-_TRACE_LINES_KEPT:])
        )
    commands += [("USE", digest, count, blobs.get(digest, b"")) for digest, count in uses.items()]
    # In one commit a job may leave the history and then enter it again, but never the reverse,
    # since the main loop commits what is pending before it reads a job from the history.
    commands += _out_of_history(unarchived)
    commands += _into_history(list(archived.values()))
    # Every head keeps whole accounting files of its own.
    for head in heads if records else ():
        commands += _in_batches(("RPUSH", redis_keys.accounting(head)), records)
        if head != host:
            commands.append(("LTRIM", redis_keys.accounting(head), -RECORDS_KEPT_FOR_STANDBY, -1))
    return commands


def of_purge(jobs: Sequence[PurgedJob]) -> list[Command]:
    numbers = [job.number for job in jobs]
    keys = [
        key(n) for n in numbers for key in (redis_keys.members, redis_keys.output, redis_keys.trace)
    ]
    uses = Counter(digest for job in jobs for digest in blobs_of(job))
    return [
        *_out_of_history(jobs),
        *_in_batches(("UNLINK",), keys),
        *(("USE", digest, -count, b"") for digest, count in uses.items()),
    ]


def _unbatched(write: commits.OutputKept | commits.Mail) -> list[Command]:
    match write:
        case commits.OutputKept() if write.data:
            return [("HSET", redis_keys.output(write.job), write.member, write.data)]
        case commits.OutputKept():
            return [("HDEL", redis_keys.output(write.job), write.member)]
    return [("RPUSH", redis_keys.MAIL, _encode(write)), ("LTRIM", redis_keys.MAIL, -_MAIL_KEPT, -1)]


def _into_history(jobs: Sequence[Job]) -> Iterator[Command]:
    numbers = [job.number for job in jobs]
    records, views = [_encode(job) for job in jobs], [_encode(job_view_of(job)) for job in jobs]
    yield from _in_batches(("HSET", redis_keys.HISTORY), _paired(numbers, records))
    yield from _in_batches(("HSET", redis_keys.HISTORY_VIEWS), _paired(numbers, views))
    yield from _in_batches(("ZADD", redis_keys.HISTORY_BY_NUMBER), _paired(numbers, numbers))
    yield from _in_batches(
        ("ZADD", redis_keys.HISTORY_BY_END), _paired([j.ended_at for j in jobs], numbers)
    )
    yield from history_index.commands_to_add(jobs)
    for job, record, view in zip(jobs, records, views, strict=True):
        size = len(record) + len(view) + job.kept_bytes + _HISTORY_OVERHEAD_BYTES
        size += history_index.bytes_for(job)
        members = redis_keys.members(job.number) if job.has_members else ""
        yield "CHARGE", job.number, size, members, redis_keys.trace(job.number), *blobs_of(job)


def _out_of_history(jobs: Sequence[Job | PurgedJob]) -> Iterator[Command]:
    numbers = [job.number for job in jobs]
    yield from history_index.commands_to_remove(jobs)
    yield from _in_batches(("HDEL", redis_keys.HISTORY), numbers)
    yield from _in_batches(("HDEL", redis_keys.HISTORY_VIEWS), numbers)
    yield from _in_batches(("ZREM", redis_keys.HISTORY_BY_NUMBER), numbers)
    yield from _in_batches(("ZREM", redis_keys.HISTORY_BY_END), numbers)
    yield from _in_batches(("REFUND",), numbers)


def _paired(firsts: Iterable[Word], seconds: Iterable[Word]) -> list[Word]:
    return list(chain.from_iterable(zip(firsts, seconds, strict=True)))


def _in_batches(opening: Command, words: Sequence[Word]) -> Iterator[Command]:
    for first in range(0, len(words), _MOST_WORDS):
        yield *opening, *words[first : first + _MOST_WORDS]
