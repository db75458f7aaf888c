"""Reads one chore as JSON, does it, and prints the outcome as JSON."""

import sys

import msgspec

from torsion.admin.chores import kinds, nodes, settings
from torsion.admin.chores.kinds import AnyChore, ChoreResult
from torsion.commands.framework.session import Session
from torsion.model.errors import Failure, Refused


def do(session: Session, chore: AnyChore) -> ChoreResult:
    match chore:
        case kinds.Look():
            return nodes.look(session)
        case kinds.TakeOut():
            return nodes.take_out(session, chore)
        case kinds.GiveBack():
            return nodes.give_back(session, chore)
        case kinds.Dismiss():
            return nodes.dismiss(session, chore)
        case kinds.Apply():
            return settings.apply(session, chore)
        case kinds.Admit():
            return settings.admit(session, chore)
        case kinds.Settle():
            return settings.settle(session, chore)


def main() -> None:
    try:
        chore = msgspec.json.decode(sys.stdin.buffer.read(), type=AnyChore, strict=False)
        with Session() as session:
            outcome = do(session, chore)
    except Refused as refusal:
        outcome = ChoreResult(refusal=refusal.detail or refusal.code.text)
    except (Failure, msgspec.ValidationError) as failure:
        outcome = ChoreResult(refusal=str(failure))
    sys.stdout.buffer.write(msgspec.json.encode(outcome))


if __name__ == "__main__":
    main()
