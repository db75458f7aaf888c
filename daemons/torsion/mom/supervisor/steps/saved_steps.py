"""Keeps an ended part's steps beside its run record, for a pbs_mom that was down at its end."""

from contextlib import suppress
from pathlib import Path

import msgspec

from torsion.model.job.step import Step
from torsion.runtime.files import write_atomically

STEPS_SUFFIX = ".steps"


def save(record_path: str, steps: tuple[Step, ...]) -> None:
    with suppress(OSError):  # A full disk may cost the steps, but not the exit status.
        data = msgspec.msgpack.encode(steps)
        write_atomically(Path(record_path + STEPS_SUFFIX), data, mode=0o600)


def remove(record_path: str) -> None:
    with suppress(OSError):
        Path(record_path + STEPS_SUFFIX).unlink()


def load(record_path: str) -> tuple[Step, ...]:
    try:
        data = Path(record_path + STEPS_SUFFIX).read_bytes()
        return msgspec.msgpack.decode(data, type=tuple[Step, ...])
    except (OSError, msgspec.DecodeError):
        return ()
