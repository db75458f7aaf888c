"""The driver of steps: it opens them, has them started on their nodes, and follows them."""

import os
import resource
import signal
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from torsion.commands.steps.job_socket import UNREACHED
from torsion.commands.steps.link import AgentLink
from torsion.commands.steps.poller import CHUNK_BYTES, FORWARDED_SIGNALS, StepPoller, write_all
from torsion.model.errors import Failure
from torsion.protocol import step_agent
from torsion.protocol.attach import AttachResult
from torsion.protocol.client.node_queries import RunLocation
from torsion.protocol.step_agent import FromAgent, ProcessEnded, StartProcesses, ToAgent
from torsion.protocol.steps import OpenStep, SignalStep, StepOpened, StepRefused, StepWaits

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
EARLIER_RELEASE = "it runs an earlier release of Torsion, which has no steps"
_RETRY_SECONDS = 1.0


class StepNotOpened(Failure):
    def __init__(self, refusal: StepRefused) -> None:
        super().__init__(refusal.cause)
        self.lacking = refusal.lacking


class Interrupted(Exception):
    """A signal told the driver to end before the step had started."""


@dataclass
class RunningStep:
    number: int
    on_ended: Callable[[str, ProcessEnded], None]  # It is told the node of each process that ends.
    unended: dict[str, set[int]]  # the ranks, by each node that has not yet sent all its output
    fences: dict[str, dict[str, bytes]] = field(default_factory=dict)  # by interface and node
    has_world: bool = False  # One of its processes is an MPI program.
    has_lost_rank: bool = False  # One has failed without finishing MPI's last call.
    abort_status: int | None = None
    input_sent: int = 0


class StepDriver:
    def __init__(self, first: RunLocation, locate: Callable[[str], RunLocation]) -> None:
        self.poller = StepPoller()
        self.steps: dict[int, RunningStep] = {}
        self.ending_signal = 0  # the last of ENDING_SIGNALS that this process got
        self.on_resize: Callable[[], None] = lambda: None
        self._first = first
        self._locate = locate
        self._links: dict[str, AgentLink] = {}
        self._answer: FromAgent | None = None
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # Each node takes two descriptors.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._wakeup, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (*FORWARDED_SIGNALS, signal.SIGWINCH):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # In the background, stdin then just ends.
        self.poller.watch(self._wakeup, self._on_signals)

    def open(
        self, asked: OpenStep, on_wait: Callable[[], None] = lambda: None
    ) -> StepOpened | None:
        """Waits for the step's turn. Returns None if an earlier release started the job.

        Raises StepNotOpened and Interrupted. Steps that are running are served meanwhile.
        """
        self._answer = None
        self._send(self._first.node, asked)
        while True:
            self.poller.run_until(lambda: self._answer or self.ending_signal)
            answer, self._answer = self._answer, None
            if self.ending_signal:
                raise Interrupted
            if isinstance(answer, StepRefused) and answer.for_now:
                self.poller.after(_RETRY_SECONDS, lambda: self._send(self._first.node, asked))
            elif isinstance(answer, StepRefused):
                raise StepNotOpened(answer)
            elif not isinstance(answer, StepWaits):
                return answer if isinstance(answer, StepOpened) else None
            on_wait()

    def start(
        self, by_node: Mapping[str, StartProcesses], on_ended: Callable[[str, ProcessEnded], None]
    ) -> RunningStep:
        number = next(iter(by_node.values())).step
        ranks = {node: {each.rank for each in asked.processes} for node, asked in by_node.items()}
        step = self.steps[number] = RunningStep(number, on_ended, ranks)
        for node, asked in by_node.items():
            self._send(node, asked)
        if any(each.reads_input for asked in by_node.values() for each in asked.processes):
            self._await_input(step)
        return step

    def wait(self) -> None:
        self.poller.run_until(lambda: not self.steps)

    def close(self) -> None:
        """Waits for the agents, so that the caller's next step finds this one's slots free."""
        for link in self._links.values():
            link.hang_up()
        self.poller.run_until(lambda: not any(link.is_up for link in self._links.values()))

    def kill(self, step: RunningStep) -> None:
        self.tell_nodes(step, SignalStep(step.number, here=True, signal=signal.SIGKILL))

    def tell_nodes(self, step: RunningStep, message: ToAgent) -> None:
        for node in step.unended:
            self._links[node].send(message)

    def _send(self, node: str, message: ToAgent) -> None:
        if node not in self._links or not self._links[node].is_up:
            where = self._first if node == self._first.node else self._locate(node)
            where = replace(where, node=node)
            self._links[node] = AgentLink(self.poller, where, self._on_message, self._on_lost)
        self._links[node].send(message)

    def _on_signals(self) -> None:
        for number in os.read(self._wakeup, 512):
            if number == signal.SIGWINCH:
                self.on_resize()
                continue
            insists = number == self.ending_signal == signal.SIGINT
            self.ending_signal = number if number in ENDING_SIGNALS else self.ending_signal
            for step in self.steps.values():
                if insists:
                    self.kill(step)
                elif step.number >= 0:
                    self._send(self._first.node, SignalStep(step.number, signal=number))
                elif number in ENDING_SIGNALS:  # It has no number, so only a hang-up reaches it.
                    os._exit(128 + number)

    def _on_message(self, link: AgentLink, message: FromAgent) -> None:
        if isinstance(message, step_agent.Output):
            _write_output(message.descriptor, message.data)
        elif isinstance(message, StepOpened | StepWaits | StepRefused | step_agent.NoSteps):
            self._answer = message
        elif step := self.steps.get(message.step):
            self._on_news(step, link.where.node, message)

    def _on_news(self, step: RunningStep, node: str, message: FromAgent) -> None:
        match message:
            case SignalStep():
                self.tell_nodes(step, message)
            case step_agent.InputTaken(_, total) if total == step.input_sent:
                self._await_input(step)
            case ProcessEnded():
                self._on_ended(step, node, message)
            case step_agent.ShareEnded():
                self._on_share_ended(step, node)
            case step_agent.WorldJoined():
                step.has_world = True
                self._end_broken_world(step)
            case step_agent.Fence():
                self._on_fence(step, node, message)
            case step_agent.Abort(_, status):
                step.abort_status = status
                self.kill(step)

    def _on_lost(self, link: AgentLink) -> None:
        node = link.where.node
        cause = EARLIER_RELEASE if link.is_earlier_release else "the connection to it was lost"
        if node == self._first.node:
            lost = StepRefused(f"cannot reach the job on {node}")
            self._answer = step_agent.NoSteps() if link.is_earlier_release else lost
        for step in [each for each in self.steps.values() if node in each.unended]:
            for rank in sorted(step.unended[node]):
                ended = ProcessEnded(step.number, rank, AttachResult(UNREACHED, cause))
                self._on_ended(step, node, ended)
            self._on_share_ended(step, node)

    def _on_ended(self, step: RunningStep, node: str, ended: ProcessEnded) -> None:
        step.unended[node].discard(ended.rank)
        step.on_ended(node, ended)
        step.has_lost_rank |= ended.result.status != 0 and not ended.has_left_world
        self._end_broken_world(step)

    def _end_broken_world(self, step: RunningStep) -> None:
        """The other ranks of an MPI program would wait for a failed one until the job ended."""
        if step.has_world and step.has_lost_rank:
            self.kill(step)

    def _on_share_ended(self, step: RunningStep, node: str) -> None:
        del step.unended[node]
        if not step.unended:
            del self.steps[step.number]
            self.poller.unwatch(0)
            if link := self._links.get(self._first.node):
                link.send(step_agent.CloseStep(step.number))

    def _on_fence(self, step: RunningStep, node: str, fence: step_agent.Fence) -> None:
        arrived = step.fences.setdefault(fence.interface, {})
        arrived[node] = fence.data
        if arrived.keys() >= step.unended.keys():
            del step.fences[fence.interface]
            self.tell_nodes(step, replace(fence, data=b"".join(arrived.values())))

    def _await_input(self, step: RunningStep) -> None:
        self.poller.watch(0, lambda: self._on_input(step))

    def _on_input(self, step: RunningStep) -> None:
        try:
            data = os.read(0, CHUNK_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self.poller.unwatch(0)
        step.input_sent += len(data) or 1  # After the end, no answer of an agent matches.
        self.tell_nodes(step, step_agent.Input(step.number, data))


def _write_output(descriptor: int, data: bytes) -> None:
    try:
        write_all(descriptor, data)
    except BrokenPipeError:  # This ends the step too, as a closed pipe ends any program.
        os._exit(128 + signal.SIGPIPE)
    except OSError as error:
        raise Failure(f"cannot write the step's output: {error.strerror}") from None
