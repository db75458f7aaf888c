"""Decides which waiting jobs are packed, and packs them. `server/packer.py` runs this.

Nothing else need know of it: `ServerState.put` takes a job out of its pack again.
"""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from itertools import islice
from typing import Any

from msgspec.msgpack import encode
from msgspec.structs import replace

from torsion.model.job.job import Job
from torsion.model.reasons import Reason
from torsion.protocol.store import packs
from torsion.protocol.store.commits import BlobUnref, TracePacked
from torsion.protocol.store.packs import PAGE_SIZE, Contents, Pack, PackedJob, SharedRequest
from torsion.protocol.store.receipts import new_receipt_pack
from torsion.protocol.store.tables import Counter, Receipt
from torsion.server.core.indexes import OWN_BLOB, OWN_ROW
from torsion.server.core.state import ServerState

LONG_QUEUE = 20_000  # Fewer waiting jobs than this take too little memory to be worth the work.
SETTLED_SECONDS = 2.0  # A job that has just changed is likely to start or to change again.
FEWEST_JOBS = 8  # A page with fewer jobs to pack is left as it is.
FEWEST_ALIKE = 4  # This counts a shape's jobs. A shared request takes as much room as two rows.
RECEIPTS_PER_PACK = 1000
_NEXT_ID = "next_pack_id"
_SIZE_STEP = 128  # A job's own sizes are rounded down to this, so that more jobs are alike.
# These are the fields that usually differ. Any other difference only means another shared request.
_OWN_IN_SPEC: dict[str, Any] = {
    **dict.fromkeys(("name", "submit_args", "comment", "workdir", "init_dir"), ""),
    **dict.fromkeys(("input_path", "output_path", "error_path"), ""),
    "stage_in": (),
    "stage_out": (),
    "dialect_options": {},
}
_OWN_IN_TASK: dict[str, Any] = {
    **dict.fromkeys(("script", "arguments", "definition", "name"), ""),
    "command": (),
}


def is_long(state: ServerState) -> bool:
    return state.index.open_jobs.total() - len(state.index.slots) > LONG_QUEUE


def jobs_to_pack(state: ServerState, page: int) -> list[Job]:
    """The page stays among the changed ones for as long as some of its jobs have yet to settle."""
    rows = filter(None, map(state.jobs.rows.get, range(page * PAGE_SIZE, (page + 1) * PAGE_SIZE)))
    routing, shapes = _routing_queues(state), state.index.shapes
    jobs = [
        job
        for job in rows
        if only_waits(job) and job.queue not in routing and shapes[job.shape] >= FEWEST_ALIKE
    ]
    # The clock may have gone back.
    settled = [job for job in jobs if abs(state.now - job.modified_at) >= SETTLED_SECONDS]
    if len(settled) == len(jobs):
        state.index.changed_pages.discard(page)
    # If many have yet to settle, the page waits for them, so that its pack is written only once.
    return settled if len(settled) >= max(FEWEST_JOBS, len(jobs) * 3 / 4) else []


def needs_repacking(state: ServerState, page: int) -> bool:
    pack = state.jobs.packs.by_page.get(page)
    return bool(pack and (_is_sparse(state, pack) or _routed_jobs(state, page)))


def has_routed_packs(state: ServerState) -> bool:
    """Whether a queue with packed jobs has become a routing queue."""
    packed = state.index.packed_in_queue
    return bool(state.jobs.packs.by_page) and any(packed[each] for each in _routing_queues(state))


def _routing_queues(state: ServerState) -> set[str]:
    """Their jobs are visited again and again, so they stay rows."""
    return {name for name, queue in state.queues.items() if queue.routes}


def _routed_jobs(state: ServerState, page: int) -> list[int]:
    if not (has_routed_packs(state) and (pack := state.jobs.packs.by_page.get(page))):
        return []
    routing, requests = _routing_queues(state), state.jobs.requests
    jobs = state.jobs.packs.jobs_in(pack)
    return [number for number, entry in jobs if requests[entry[0]].outline.queue in routing]


def _is_sparse(state: ServerState, pack: Pack) -> bool:
    return 2 * len(state.jobs.packs.gaps_in(pack)) > len(pack.slots)


def only_waits(job: Job) -> bool:
    """Whether no timer and no index needs more of the job than its outline has."""
    return not (
        job.ended
        or job.started_at
        or job.stopped
        or job.deferred
        or job.configuring
        or job.dependencies
        or job.expected_dependencies
        or len(job.tasks) != 1
        or job.tasks[0].running
        or job.from_clusrun
        or job.rank != job.number
        or (job.eligible and not job.eligible_at)
        or "\0" in job.spec.name
    )


def pack_page(state: ServerState, page: int, candidates: Sequence[Contents]) -> None:
    """Packs those of the page's jobs that have not changed since their contents were read.

    It also unpacks the jobs of routing queues, and rewrites a pack that most of its jobs have left.
    """
    jobs, added = state.jobs, list[PackedJob]()
    for number in _routed_jobs(state, page):
        state.put(jobs[number])
    for contents in candidates:
        job = contents.job
        if jobs.rows.get(job.number) is job and (text := packs.text_of(contents)):
            request = _shared_request(state, contents, text)
            about = job.number, request.id, job.created_at, job.eligible_at, job.spec.name
            added.append(PackedJob(*about, packs.name_hash(job), packs.compress(text, request)))
            state.drop(job)
            state.write(TracePacked(job.number, len(contents.trace)))
            for digest in contents.blobs:
                state.write(BlobUnref(digest))
    old = jobs.packs.by_page.get(page)
    if old and (added or _is_sparse(state, old)):
        names = old.joined_names().split("\0")
        for number, (request_id, created_at, eligible_at, _) in jobs.packs.jobs_in(old):
            position = old.slots.index(number % PAGE_SIZE)
            about = number, request_id, created_at, eligible_at, names[position]
            added.append(PackedJob(*about, old.name_hash(position), old.compressed(position)))
        state.drop_pack(old)
    if added:
        state.put(packs.new_pack(_new_id(state), sorted(added)))


def pack_old_receipts(state: ServerState) -> bool:
    """Returns whether there were enough of them."""
    if enough := len(state.receipts) >= 2 * RECEIPTS_PER_PACK and is_long(state):
        pack_receipts(state, list(islice(state.receipts.values(), RECEIPTS_PER_PACK)))
    return enough


def pack_receipts(state: ServerState, receipts: Sequence[Receipt]) -> None:
    for receipt in receipts:
        state.drop(receipt)
    state.put(new_receipt_pack(_new_id(state), receipts))


def _shared_request(state: ServerState, contents: Contents, text: bytes) -> SharedRequest:
    outline = _outline(contents.job, contents.blobs)
    digest = blake2b(encode((outline, len(contents.blobs))), digest_size=16).digest()
    if not (request := state.jobs.requests_by_digest.get(digest)):
        new_id = _new_id(state)
        state.put(request := SharedRequest(new_id, digest, replace(outline, number=-new_id), text))
    return request


def _outline(job: Job, own_blobs: Mapping[str, bytes]) -> Job:
    task = job.tasks[0]
    return replace(
        job,
        number=0,
        spec=replace(job.spec, **_OWN_IN_SPEC),
        tasks=(replace(task, spec=replace(task.spec, **_OWN_IN_TASK)),),
        environment="",
        created_at=0.0,
        modified_at=0.0,
        queued_at=0.0,
        rank=0,
        eligible_at=0.0,
        reason=job.reason and Reason(job.reason.kind),
        quota_bytes=job.quota_bytes and _outlined_quota(job, own_blobs),
    )


def _outlined_quota(job: Job, own_blobs: Mapping[str, bytes]) -> dict[str, int]:
    """Gives the job's own sizes keys that are the same for every job."""
    sizes: dict[str, int] = {}
    for key, size in job.quota_bytes.items():
        if key in own_blobs:
            sizes[f"{OWN_BLOB}.{len(sizes)}"] = size - size % _SIZE_STEP
        elif key.partition(".")[0] == job.key:
            sizes[OWN_ROW + key.removeprefix(job.key)] = size - size % _SIZE_STEP
        else:
            sizes[key] = size
    return sizes


def _new_id(state: ServerState) -> int:
    number = state.counters[_NEXT_ID].value if _NEXT_ID in state.counters else 1
    state.put(Counter(_NEXT_ID, number + 1))
    return number
