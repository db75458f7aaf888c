"""Messages to and from the server, with their addresses."""

from typing import NamedTuple

from torsion.protocol.client.replies import Reply
from torsion.protocol.client.requests import Request
from torsion.protocol.mom import Instruction, Report
from torsion.protocol.scheduler import SchedulerMessage, SchedulerQuery


class Incoming(NamedTuple):
    host: str  # The channel proves this. It is empty for the scheduler.
    message: Request | Report | SchedulerMessage


class ToClient(NamedTuple):
    host: str
    client: str
    reply: Reply


class ToMom(NamedTuple):
    node: str
    instruction: Instruction


class ToScheduler(NamedTuple):
    inquiry: SchedulerQuery


Outgoing = ToClient | ToMom | ToScheduler
