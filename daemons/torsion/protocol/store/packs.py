"""The rows that hold a long queue's waiting jobs in little room, and how a job is put into one.

A job is either a row of the jobs' table or an entry of a pack, and never both. Its entry has only
what sets it apart from a `SharedRequest`, which is stored once for all the jobs that are like it.
"""

import re
import zlib
from collections.abc import Mapping, Sequence
from struct import Struct
from typing import NamedTuple

from msgspec import Raw
from msgspec.msgpack import Decoder, Encoder

from torsion.model.job.job import Job
from torsion.model.record import Record
from torsion.protocol.client.replies import TraceLine
from torsion.protocol.store.blobs import blob_digest

PAGE_SIZE = 256  # Job numbers are divided into pages, so that a job's slot in its page is one byte.
# A job's shared request, its created_at and eligible_at, and where its part of `Pack.data` ends.
ENTRY = Struct("<IddI")
Entry = tuple[int, float, float, int]
_NAME_HASH_BYTES = 4
_TWO_ENDS = Struct("<20xI20xI")

_RAW_DEFLATE = -zlib.MAX_WBITS
_MEMORY_LEVEL = 4  # The default's tables take longer to clear than a job takes to compress.
_PLACEHOLDERS = [b"\xc1\xc1\xc1%c" % n for n in range(8)]  # Neither MessagePack nor UTF-8 uses c1.
_SHORTEST_CUT = 3
_WORD = re.compile("[0-9A-Za-z]+")

_encode = Encoder().encode
_parts = Decoder(tuple[bytes, list[bytes], bytes]).decode
_job_and_trace = Decoder(tuple[Job, list[TraceLine]]).decode
_job_alone = Decoder(tuple[Job, Raw]).decode


class SharedRequest(Record, frozen=True):
    """All that some packed jobs have in common. It is deleted with the last of them."""

    id: int
    digest: bytes  # of what it stands for, so that the next such job finds it
    outline: Job  # with the fields that differ left empty, and with minus `id` for its number
    sample: bytes  # the first job's text, which is the dictionary for compressing the others'

    @property
    def key(self) -> str:
        return str(self.id)


class Pack(Record, frozen=True):
    """The packed jobs of one page, in order. It never changes, but a new one may replace it."""

    id: int
    page: int
    slots: bytes
    entries: bytes  # an ENTRY for each job
    names: bytes  # compressed, with NUL between them
    name_hashes: bytes  # a `name_hash` for each job
    data: bytes

    @property
    def key(self) -> str:
        return str(self.id)

    def entry(self, position: int) -> Entry:
        return ENTRY.unpack_from(self.entries, position * ENTRY.size)

    def joined_names(self) -> str:
        return zlib.decompress(self.names).decode()

    def name_hash(self, position: int) -> bytes:
        return self.name_hashes[position * _NAME_HASH_BYTES : (position + 1) * _NAME_HASH_BYTES]

    def compressed(self, position: int) -> bytes:
        if not position:
            return self.data[: self.entry(0)[3]]
        start, end = _TWO_ENDS.unpack_from(self.entries, (position - 1) * ENTRY.size)
        return self.data[start:end]


class Gaps(Record, frozen=True):
    """The slots of a pack whose jobs have left it. So a start need not rewrite the pack."""

    pack: int
    slots: bytes

    @property
    def key(self) -> str:
        return str(self.pack)


class Contents(NamedTuple):
    """What a pack holds of one job. The store has none of it anywhere else."""

    job: Job
    trace: Sequence[TraceLine]  # its first lines
    blobs: dict[str, bytes]  # by hash, its script and variables, unless other jobs use them too


class PackedJob(NamedTuple):
    number: int
    request: int
    created_at: float
    eligible_at: float
    name: str
    name_hash: bytes
    compressed: bytes


def name_hash(job: Job) -> bytes:
    """Of its owner and name, so that its namesakes can be found without unpacking any names."""
    return zlib.crc32(f"{job.owner.user} {job.spec.name}".encode()).to_bytes(_NAME_HASH_BYTES)


def new_pack(pack_id: int, jobs: Sequence[PackedJob]) -> Pack:
    """The jobs are of one page, and in order."""
    entries, end = bytearray(), 0
    for job in jobs:
        end += len(job.compressed)
        entries += ENTRY.pack(job.request, job.created_at, job.eligible_at, end)
    return Pack(
        id=pack_id,
        page=jobs[0].number // PAGE_SIZE,
        slots=bytes(job.number % PAGE_SIZE for job in jobs),
        entries=bytes(entries),
        names=zlib.compress("\0".join(job.name for job in jobs).encode()),
        name_hashes=b"".join(job.name_hash for job in jobs),
        data=b"".join(job.compressed for job in jobs),
    )


def text_of(contents: Contents) -> bytes | None:
    """Encodes the contents, with placeholders for the job's label, number, time and hashes.

    Returns None for the rare job that holds a placeholder's bytes, and so would not come back.
    """
    job, blobs = contents.job, list(contents.blobs.values())
    whole = text = _encode((job, contents.trace))
    label = _label(job)
    values = _known_values(job.number, float(job.created_at), blobs, label)
    for position, value in enumerate(values):
        if len(value) >= _SHORTEST_CUT:
            text = text.replace(value, _PLACEHOLDERS[position])
    return _encode((text, blobs, label)) if _filled(text, values) == whole else None


def _label(job: Job) -> bytes:
    """Returns the last word with a digit in the job's name, or else in its options.

    That is usually a sample's number, which its paths and arguments repeat.
    """
    for text in (job.spec.name, job.spec.submit_args):
        words: list[str] = _WORD.findall(text)
        for word in reversed(words):
            if not word.isalpha():
                return word.encode()
    return b""


def compress(text: bytes, request: SharedRequest) -> bytes:
    deflater = zlib.compressobj(wbits=_RAW_DEFLATE, memLevel=_MEMORY_LEVEL, zdict=request.sample)
    return deflater.compress(text) + deflater.flush()


def read_contents(pack: Pack, position: int, requests: Mapping[int, SharedRequest]) -> Contents:
    text, blobs = _expanded(pack, position, requests)
    return Contents(*_job_and_trace(text), {blob_digest(data): data for data in blobs})


def read_blobs(pack: Pack, position: int, requests: Mapping[int, SharedRequest]) -> list[bytes]:
    inflater = zlib.decompressobj(_RAW_DEFLATE, requests[pack.entry(position)[0]].sample)
    return _parts(inflater.decompress(pack.compressed(position)))[1]


def read_job(pack: Pack, position: int, requests: Mapping[int, SharedRequest]) -> Job:
    return _job_alone(_expanded(pack, position, requests)[0])[0]


def _expanded(
    pack: Pack, position: int, requests: Mapping[int, SharedRequest]
) -> tuple[bytes, list[bytes]]:
    request, created_at, _, _ = ENTRY.unpack_from(pack.entries, position * ENTRY.size)
    inflater = zlib.decompressobj(_RAW_DEFLATE, requests[request].sample)
    text, blobs, label = _parts(inflater.decompress(pack.compressed(position)))
    number = pack.page * PAGE_SIZE + pack.slots[position]
    return _filled(text, _known_values(number, created_at, blobs, label)), blobs


def _known_values(number: int, created_at: float, blobs: list[bytes], label: bytes) -> list[bytes]:
    values = [_encode(number), _encode(created_at)]
    for data in blobs:
        values.append(blob_digest(data).encode())
    return [*values, label]


def _filled(text: bytes, values: list[bytes]) -> bytes:
    for position, value in enumerate(values):
        text = text.replace(_PLACEHOLDERS[position], value)
    return text
