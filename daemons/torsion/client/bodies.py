"""The base classes and common parts of the REST API's requests and responses.

They are plain dataclasses, so that the client needs none of the web daemon's libraries. The daemon
validates by them, and turns them and their docstrings into the OpenAPI document. Within a version
of the API they only gain fields.
"""

from dataclasses import dataclass, field
from typing import Any

LARGEST_NUMBER = 2**31 - 1


class ResponseBody:
    """The base class of responses."""

    __pydantic_config__: Any = {
        "use_attribute_docstrings": True,
        "json_schema_serialization_defaults_required": True,
    }


class Form:
    """The base class of requests. A field that is unknown, perhaps misspelt, is refused."""

    __pydantic_config__: Any = {
        "use_attribute_docstrings": True,
        "extra": "forbid",
        "str_max_length": 1 << 21,
    }


def whole(least: int = 0, most: int = LARGEST_NUMBER) -> dict[str, object]:
    """Returns the metadata of a field that takes a whole number within these bounds."""
    return {"ge": least, "le": most, "strict": True}


def flag() -> bool:
    return field(default=False, metadata={"strict": True})


@dataclass(frozen=True, kw_only=True)
class Problem(ResponseBody):
    error: str
    """A word for programs, such as `not_signed_in`, `unknown_job`, `bad_value` or `unavailable`."""
    message: str
    """The cause and the way out, for people."""
    code: int | None
    """Torque's error number, if the server refused."""
    field: str | None = None
    """The field of the request that is at fault, such as `tasks.0.cores`, if there is one."""


@dataclass(frozen=True, kw_only=True)
class Why(ResponseBody):
    kind: str
    """A word for programs."""
    cause: str
    advice: str
    """What helps; may be empty."""
