"""The benchmark beside Slurm and the floor. Start reading at `comparison`."""

from tests.bench.peers.comparison import main

__all__ = ["main"]
