"""Torque's error numbers, and the exceptions whose messages users read."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum


class Code(IntEnum):
    text: str

    def __new__(cls, number: int, text: str = "") -> "Code":
        code = int.__new__(cls, number)
        code._value_ = number
        code.text = text
        return code

    UNKNOWN_JOB = 15001, "Unknown Job Id Error"
    UNDEFINED_ATTRIBUTE = 15002, "Undefined attribute"
    READ_ONLY = 15003, "Cannot set attribute, read only or insufficient permission"
    INVALID_REQUEST = 15004, "Invalid request"
    UNAUTHORIZED = 15007, "Unauthorized Request"
    BAD_HOST = 15010, "Access from host not allowed, or unknown host"
    INTERNAL = 15013, "PBS server internal error"
    UNKNOWN_SIGNAL = 15015, "Unknown/illegal signal name"
    BAD_VALUE = 15016, "Illegal attribute or resource value"
    JOB_RUNNING = 15017, "Cannot modify attribute while job running"
    BAD_STATE = 15018, "Request invalid for state of job"
    UNKNOWN_QUEUE = 15020, "Unknown queue"
    BAD_TOKEN = 15021, "Invalid credential"
    QUEUE_DISABLED = 15023, "Queue is not enabled"
    QUEUE_DENIED = 15024, "Access to queue is denied"
    BAD_USER = 15025, "Bad UID for job execution"
    QUEUE_EXISTS = 15027, "Queue already exists"
    QUEUE_BUSY = 15029, "Cannot delete busy queue"
    QUEUE_INCOMPLETE = 15032, "Cannot enable queue, incomplete definition"
    UNKNOWN_RESOURCE = 15037, "Unknown resource type"
    EXCEEDS_LIMITS = 15038, "Job exceeds queue resource limits"
    NO_DEFAULT_QUEUE = 15039, "No default queue specified"
    NOT_RERUNNABLE = 15040, "job is not rerunnable"
    NO_ROUTE = 15041, "Job rejected by all possible destinations"
    UNAVAILABLE = 15046, "Resource temporarily unavailable"
    QUEUE_FULL = 15048, "Maximum number of jobs already in queue"
    BAD_DEPENDENCY = 15056, "Invalid Job Dependency"
    UNKNOWN_NODE = 15064, "Unknown node"
    NODE_EXISTS = 15068, "Node name already exists"
    USER_QUEUE_FULL = 15076, "Maximum number of jobs already in queue for user"
    BAD_ARRAY = 15083, "Bad Job Array Request"

    @property
    def exit_status(self) -> int:
        return self % 256


class Refused(Exception):
    """The request is at fault. `detail` names the value and the way out.

    `field` is for forms. It names the part of the request at fault, such as `priority`,
    `resources.mem` or `tasks.0.stdout`.
    """

    def __init__(self, code: Code, detail: str = "", field: str = "") -> None:
        super().__init__(f"{code.text} MSG={detail}" if detail else code.text)
        self.code = code
        self.detail = detail
        self.field = field


class Failure(Exception):
    """An error that ends a command with `NAME: message` on stderr, and exit status `status`."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A clause to append to a refusal, or nothing if no known word is close."""
    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(word.lower()[:64], by_lower, n=1)
    return f" (did you mean {by_lower[close[0]]}?)" if close else ""


def listed(words: Iterable[str], most: int = 12) -> str:
    """Words for a message, cut short so that a large cluster still gives one line."""
    every = list(words)
    more = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more if every else "none"
