"""The receipts of the last minutes. Those of a flood of submissions are packed, like its jobs."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from operator import attrgetter
from typing import Any

from msgspec.msgpack import Decoder, encode

from torsion.protocol.store.tables import Receipt, ReceiptPack

_DIGEST_BYTES, _ID_BYTES = 6, 4
_receipts = Decoder(list[Receipt]).decode


class Receipts(dict[str, Receipt]):
    """It holds the rows, oldest first. `in` and `[]` find packed receipts as well."""

    def __init__(self) -> None:
        super().__init__()
        self.packs: dict[int, ReceiptPack] = {}  # oldest first
        # Each bucket has a digest and a pack's id for each receipt, in a tenth of a dict's room.
        self._buckets = defaultdict[int, bytearray](bytearray)

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(key) or bool(self.packs and self._packed(key))

    def __missing__(self, key: str) -> Receipt:
        if receipt := self._packed(key):
            return receipt
        raise KeyError(key)

    def _packed(self, key: str) -> Receipt | None:
        digest = _digest(key)
        bucket = self._buckets.get(_bucket_of(digest), b"")
        for offset in _offsets(bucket, digest):
            pack_id = int.from_bytes(bucket[offset + _DIGEST_BYTES :][:_ID_BYTES])
            for receipt in unpacked_receipts(self.packs[pack_id]):
                if receipt.key == key:
                    return receipt
        return None

    def replace_pack(self, pack_id: int, pack: ReceiptPack | None) -> ReceiptPack | None:
        suffix = pack_id.to_bytes(_ID_BYTES)
        if old := self.packs.pop(pack_id, None):
            for digest in _digests_in(old):
                bucket = self._buckets[_bucket_of(digest)]
                offset = next(_offsets(bucket, digest + suffix))
                del bucket[offset : offset + _DIGEST_BYTES + _ID_BYTES]
        if pack:
            self.packs[pack_id], buckets = pack, self._buckets
            for digest in _digests_in(pack):
                buckets[_bucket_of(digest)] += digest + suffix
        return old

    def sort(self) -> float:
        """Puts what was loaded in order. Returns the time of the latest receipt."""
        rows = sorted(self.values(), key=attrgetter("at"))
        self.clear()
        self.update((row.key, row) for row in rows)
        self.packs = dict(sorted(self.packs.items()))
        return max([rows[-1].at if rows else 0.0, *(pack.at for pack in self.packs.values())])


def new_receipt_pack(pack_id: int, receipts: Sequence[Receipt]) -> ReceiptPack:
    digests = b"".join(_digest(each.key) for each in receipts)
    latest = max(each.at for each in receipts)
    return ReceiptPack(pack_id, latest, digests, zlib.compress(encode(receipts)))


def unpacked_receipts(pack: ReceiptPack) -> list[Receipt]:
    return _receipts(zlib.decompress(pack.data))


def _digest(key: str) -> bytes:
    return blake2b(key.encode(), digest_size=_DIGEST_BYTES).digest()


def _digests_in(pack: ReceiptPack) -> list[bytes]:
    digests = pack.digests
    return [digests[at : at + _DIGEST_BYTES] for at in range(0, len(digests), _DIGEST_BYTES)]


def _bucket_of(digest: bytes) -> int:
    return digest[0] << 4 | digest[1] & 15


def _offsets(bucket: bytes | bytearray, start: bytes) -> Iterator[int]:
    """Yields the offset of each entry that begins with these bytes."""
    offset = bucket.find(start)
    while offset >= 0:
        if offset % (_DIGEST_BYTES + _ID_BYTES) == 0:
            yield offset
        offset = bucket.find(start, offset + 1)
