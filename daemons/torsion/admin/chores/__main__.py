"""Reads one chore as JSON, does it, and prints the result as JSON."""

from torsion.admin.chores import kinds, nodes, settings
from torsion.admin.chores.kinds import AnyChore, ChoreResult
from torsion.admin.chores.program import answer_request
from torsion.commands.framework.session import Session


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


if __name__ == "__main__":
    answer_request(AnyChore, do)
