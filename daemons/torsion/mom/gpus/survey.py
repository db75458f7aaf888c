"""Surveys the node's GPUs at each health check, and passes their use on to the supervisors."""

import time
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from torsion.model.reasons import Reason
from torsion.model.record import Record
from torsion.mom.gpus import roster
from torsion.mom.gpus.cards import CUDA, LocalGpu, find_cards
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment.gpu_use import GpuSample, sample_path
from torsion.runtime.files import write_atomically

if TYPE_CHECKING:
    from torsion.mom.gpus.nvidia import NvidiaSession


class _Saved(Record, frozen=True):
    """Jobs outlive pbs_mom, so their GPUs' numbers must too. A reboot starts afresh."""

    boot: str = ""
    gpus: tuple[LocalGpu, ...] = ()
    fatal_errors: dict[str, Reason] = {}  # by PCI address


class GpuSurvey:
    def __init__(self, home: str) -> None:
        self._path = f"{home}/mom_priv/.gpus"
        self._saved = _Saved(kernel.BOOT)
        with suppress(msgspec.DecodeError):
            saved = msgspec.msgpack.decode(kernel.read(self._path), type=_Saved)
            self._saved = saved if saved.boot == kernel.BOOT else self._saved
        self.gpus = self._saved.gpus
        self._fatal_errors = dict(self._saved.fatal_errors)
        self._cards: list[LocalGpu] = []
        self._found: list[LocalGpu] = []
        self._asked_at = -inf
        self._was_in_use = False
        self._session: NvidiaSession | None = None

    def forget_errors(self) -> None:
        """Nothing shows that a card has been reset, so an operator says so."""
        self._fatal_errors, self._asked_at = {}, -inf

    def look(self, node: NodeConfig, in_use: bool) -> None:
        """Runs in a thread, since the driver may hang. `update` then takes in what it found.

        Opening the library is slow and keeps the cards from being reset. So it stays open only
        while jobs have GPUs, and idle cards are asked less often.
        """
        root = Path(node.config.hardware_root)
        cards = find_cards(root)
        is_due = time.monotonic() - self._asked_at >= node.config.status_update_time
        if not (in_use or self._was_in_use or is_due or cards != self._cards):
            return
        self._cards, self._asked_at, self._was_in_use = cards, time.monotonic(), in_use
        if not self._session and any(card.variable == CUDA for card in cards):
            from torsion.mom.gpus.nvidia import NvidiaSession  # Other nodes are spared its memory.

            self._session = NvidiaSession()
        if not (session := self._session):
            self._found = cards
            return
        self._found = [
            each
            for card in cards
            for each in (session.describe(root, card) if card.variable == CUDA else [card])
        ]
        self._fatal_errors = session.fatal_errors() | self._fatal_errors
        if in_use:
            sample = GpuSample(time.monotonic(), session.readings())
            _write(sample_path(node.home), sample)
        else:
            session.close()

    def update(self, in_use: bool, failure: str = "") -> None:
        """`failure` says why `look` did not finish, in which case no GPU is handed out."""
        found = self._found
        if failure:
            found = [roster.unusable(each, failure) for each in (*self.gpus, *self._cards)]
            found = list({each.gpu.address: each for each in found}.values())
            self._asked_at = -inf
        errors = self._fatal_errors
        self.gpus = tuple(
            roster.with_fault(each, errors.get(each.gpu.address) or each.gpu.fault)
            for each in roster.updated(self.gpus, found, in_use)
        )
        saved = _Saved(kernel.BOOT, self.gpus, dict(errors))
        if saved != self._saved and _write(self._path, saved):
            self._saved = saved


def _write(path: str, record: Record) -> bool:
    """A full disk is for another check to report."""
    with suppress(OSError):
        write_atomically(path, msgspec.msgpack.encode(record))
        return True
    return False
