"""The main function of the programs here, which read one JSON request and print one JSON result."""

import sys
from collections.abc import Callable
from typing import Any

import msgspec

from torsion.admin.chores.kinds import ChoreResult
from torsion.commands.framework.session import Session
from torsion.model.errors import Failure, Refused


def answer_request(request_type: Any, handler: Callable[[Session, Any], ChoreResult]) -> None:
    try:
        request = msgspec.json.decode(sys.stdin.buffer.read(), type=request_type, strict=False)
        with Session() as session:
            result = handler(session, request)
    except Refused as refusal:
        result = ChoreResult(refusal=refusal.detail or refusal.code.text)
    except (Failure, msgspec.ValidationError) as failure:
        result = ChoreResult(refusal=str(failure))
    sys.stdout.buffer.write(msgspec.json.encode(result))
