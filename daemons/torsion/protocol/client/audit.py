"""The request that lists who last changed each setting, and its reply."""

from torsion.model.cluster.audit import Edits
from torsion.model.record import Message


class ListEdits(Message, frozen=True, tag="ListEdits"):
    """Returns EditPage, for operators. Ask again with its cursor until that is None."""

    cursor: int = 0


class EditPage(Message, frozen=True, tag="EditPage"):
    rows: list[Edits] = []
    cursor: int | None = None
