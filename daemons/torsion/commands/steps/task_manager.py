"""Torque's task manager: serves tm_spawn and its kin for one part of a job. Each task is a step.

It is a process of the job, so it needs no pbs_mom. Its supervisor passes it the owner's connections
on stdin. libtorque hangs up whenever it awaits no answer, so tasks outlast connections.
"""

import os
import signal
import socket
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from torsion.commands.steps.driver import Interrupted, RunningStep, StepDriver
from torsion.commands.steps.poller import CHUNK_BYTES, StepPoller
from torsion.commands.steps.task_output import TaskOutput
from torsion.commands.torque.node import remote_exec
from torsion.formats.dis import codec, task_messages
from torsion.formats.dis.task_messages import TaskCommand, TaskError, TaskRequest, failure, success
from torsion.model.errors import Failure
from torsion.protocol.attach import Attach
from torsion.protocol.step_agent import ProcessEnded, StartProcesses, StepProcess
from torsion.protocol.steps import OpenStep, SignalStep, StepMembership

_CHANNEL = 0
_SCRIPT_TASK = 1
# A task's id is its step's number plus this, clear of the PBS_TASKNUM of other steps' processes.
_FIRST_TASK = 1_000_000
_SIGNAL_BASE = 256
_MOST_UNSENT_BYTES = 16 << 20


class _Client:
    """One connection. A client that does not read its replies holds up no other."""

    def __init__(self, poller: StepPoller, descriptor: int, inode: int) -> None:
        self.inode = inode  # of the caller's own end
        self.is_open = True
        self._poller = poller
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sink = os.dup(descriptor)  # A poller watches a descriptor in one direction only.
        self._decoder = codec.Decoder(task_messages.read_request, task_messages.MOST_REQUEST_BYTES)
        self._unsent = bytearray()

    def receive(self) -> list[TaskRequest]:
        requests: list[TaskRequest] = []
        with suppress(OSError, codec.Malformed):
            if data := self._socket.recv(CHUNK_BYTES):
                self._decoder.feed(data)
                requests.extend(iter(self._decoder.take, None))
                return requests
        self.close()
        return requests

    def send(self, data: bytes = b"") -> None:
        if not self.is_open:
            return
        self._unsent += data
        try:
            with suppress(BlockingIOError):
                del self._unsent[: os.write(self._sink, self._unsent)]
        except OSError:  # Its last requests, such as a tm_kill, are still to be read.
            self._unsent.clear()
        if len(self._unsent) > _MOST_UNSENT_BYTES:
            self.close()
        elif self._unsent:
            self._poller.watch(self._sink, self.send, writing=True)
        else:
            self._poller.unwatch(self._sink)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._poller.unwatch(self._socket.fileno())
            self._poller.unwatch(self._sink)
            self._socket.close()
            os.close(self._sink)


@dataclass
class _Task:
    node: int
    step: RunningStep | None = None  # while it runs
    status: int = 0
    waiters: list[tuple[_Client, int]] = field(default_factory=list)  # each with its event


class TaskManager:
    def __init__(self) -> None:
        self._hosts = Path(os.environ["PBS_NODEFILE"]).read_text().split()
        first = remote_exec.locate_part(os.environ["TORSION_FIRST_NODE"])
        self._driver = StepDriver(first, remote_exec.locate_part)
        self._output = TaskOutput(self._driver)
        self._channel = socket.socket(fileno=os.dup(_CHANNEL))
        self._requests: deque[tuple[_Client, TaskRequest]] = deque()
        self._tasks: dict[int, _Task] = {}
        self._job_is_ending = False

    def run(self) -> None:
        """Requests queue up, since opening a step serves the poller until the step has a number."""
        driver = self._driver
        driver.poller.watch(self._channel.fileno(), self._accept)
        while not self._job_is_ending:
            driver.poller.run_until(
                lambda: self._requests or self._job_is_ending or self._output.may_be_returned
            )
            if self._requests:
                self._serve(*self._requests.popleft())
            elif self._output.may_be_returned:
                self._output.give_back()
        for step in driver.steps.values():  # This node's supervisor signals only its own tasks.
            if os.environ["TORSION_NODE"] not in step.unended:
                driver.tell_nodes(step, SignalStep(step.number, here=True))
        driver.wait()
        driver.close()

    def _accept(self) -> None:
        inode, descriptors, _, _ = socket.recv_fds(self._channel, 64, 1)
        if not inode:
            self._job_is_ending = True
            self._driver.poller.unwatch(self._channel.fileno())
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            client = _Client(self._driver.poller, descriptor, int(inode))
            self._driver.poller.watch(descriptor, partial(self._receive, client))

    def _receive(self, client: _Client) -> None:
        self._requests += ((client, request) for request in client.receive())

    def _serve(self, client: _Client, request: TaskRequest) -> None:
        ours = os.environb[b"PBS_JOBID"], os.environb[b"PBS_JOBCOOKIE"]
        if request.command in (TaskCommand.ADOPT, TaskCommand.ADOPT_BY_OTHER_ID):
            client.send(task_messages.NOT_ADOPTED)
        elif request.command not in task_messages.FIELDS:  # Its body cannot be skipped.
            client.send(failure(request.event, TaskError.UNKNOWN_COMMAND))
            client.close()
        elif (request.job_id, request.cookie) != ours:
            client.send(failure(request.event, TaskError.BAD_ENVIRONMENT))
        elif not 0 <= request.node < len(self._hosts):
            client.send(failure(request.event, TaskError.NOT_FOUND))
        else:
            client.send(self._answer(client, request))

    def _answer(self, client: _Client, request: TaskRequest) -> bytes:
        """Returns no bytes for an obit that must wait for its task's end."""
        event, task = request.event, self._tasks.get(request.task)
        match request.command:
            case TaskCommand.INIT:
                nodes = range(len(self._hosts))
                is_script = request.caller == _SCRIPT_TASK
                parent = (-1, 0) if is_script else (0, _SCRIPT_TASK)  # its node and its task
                tail = codec.string(request.job_id) + b"".join(map(codec.number, parent))
                return success(event, len(nodes), *nodes) + tail
            case TaskCommand.TASKS:
                host = self._hosts[request.node]
                running = (key for key, each in self._tasks.items() if each.step)
                here = (key for key in running if self._hosts[self._tasks[key].node] == host)
                return success(event, *here, 0)
            case TaskCommand.SPAWN:
                return self._spawn(client, request)
            case TaskCommand.OBIT if task and task.step:
                task.waiters.append((client, event))
                return b""
            case TaskCommand.OBIT if task:
                return success(event, task.status)
            case TaskCommand.SIGNAL if task and 0 <= request.signal < signal.NSIG:
                if task.step and request.signal:
                    asked = SignalStep(task.step.number, here=True, signal=request.signal)
                    self._driver.tell_nodes(task.step, asked)
                return success(event)
            case TaskCommand.OBIT | TaskCommand.SIGNAL:
                return failure(event, TaskError.NOT_FOUND)
        return failure(event, TaskError.NOT_IMPLEMENTED)

    def _spawn(self, client: _Client, request: TaskRequest) -> bytes:
        pairs = (variable.partition(b"=") for variable in request.variables)
        variables = {name: value for name, equals, value in pairs if name and equals}
        self._driver.ending_signal = 0  # It was meant for the tasks that ran at the time.
        try:
            if not request.argv:
                raise Failure("it names no program")
            self._output.prepare(client.inode, to_caller=b"TM_STDOUT_PORT" in variables)
            if not (opened := self._driver.open(OpenStep())):
                raise Failure("the job has too many steps at once")
        except (Failure, Interrupted) as error:
            remote_exec.print_error(f"tm_spawn failed: {str(error) or 'the job was signalled'}")
            return failure(request.event, TaskError.SYSTEM)
        task_id = _FIRST_TASK + opened.number
        task = self._tasks[task_id] = _Task(request.node)
        attach = Attach(
            request.argv,
            variables=variables,
            step=StepMembership(opened.number, slots=1, ends_whole=True),
            imposed={b"PBS_TASKNUM": b"%d" % task_id},
        )
        start = StartProcesses(opened.number, attach, (StepProcess(0, request.node),))
        host = self._hosts[request.node]
        task.step = self._driver.start({host: start}, partial(self._on_ended, task))
        return success(request.event, task_id)

    def _on_ended(self, task: _Task, host: str, ended: ProcessEnded) -> None:
        result = ended.result
        if result.trouble:
            remote_exec.print_error(f"{host}: {result.trouble}")
        task.step = None
        task.status = _SIGNAL_BASE + result.signal if result.signal else result.status
        for client, event in task.waiters:
            client.send(success(event, task.status))
        task.waiters.clear()
