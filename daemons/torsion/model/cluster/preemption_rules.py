"""Which queues preempt which, and how a queue's jobs are treated as victims."""

from signal import Signals
from typing import NamedTuple

from torsion.model.cluster.settings import Queue
from torsion.model.job.preemption import PreemptMode


class VictimRules(NamedTuple):
    mode: PreemptMode
    signal: int  # 0 for none
    grace: int
    min_run_seconds: int

    @staticmethod
    def of(queue: Queue, kill_delay: int) -> "VictimRules":
        """SIGTERM would end a job that is to be suspended, so by default that gets no signal."""
        mode, name = PreemptMode(queue.text("preempt_mode")), queue.text("preempt_signal")
        signal = Signals[name] if name else 0 if mode is PreemptMode.SUSPEND else Signals.SIGTERM
        grace = kill_delay if signal else 0
        if queue.text("preempt_grace_time"):
            grace = queue.seconds("preempt_grace_time")
        return VictimRules(mode, int(signal), grace, queue.seconds("preempt_min_run_time"))


def preemptors_of(queues: dict[str, Queue], name: str) -> list[str]:
    return [queue.name for queue in queues.values() if name in queue.items("preempts")]
