from typing import NamedTuple


class Wording(NamedTuple):
    """The templates for one kind of reason, which name its figures and the reasons that it quotes.

    A figure's name says how it is shown: `..._at` as a local time, `..._seconds` as HH:MM:SS,
    `..._bytes` as a size. Neither template ends with a full stop.
    """

    cause: str
    way_out: str = ""
