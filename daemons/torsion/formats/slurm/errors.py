"""Errors in Slurm's phrases, which programs look for, followed by the cause."""

from torsion.model.errors import Failure
from torsion.model.text import one_line

BAD_OPTION_STATUS = 255


class SlurmError(Failure):
    """`phrase` is what Slurm prints, and may have several lines. `cause` gets a line of its own.

    A `bare` phrase is one that Slurm prints without the command's name.
    """

    def __init__(self, phrase: str, cause: str = "", status: int = 1, bare: bool = False) -> None:
        super().__init__(f"{phrase}: {cause}" if cause else phrase, status)
        self.phrase, self.cause, self.bare = phrase, cause, bare

    def text(self, command: str) -> str:
        label = "" if self.bare else f"{command}: error: "
        lines = [label + line for line in self.phrase.split("\n")]
        lines += [f"{command}: {self.cause}"] if self.cause else []
        return "".join(f"{one_line(line)}\n" for line in lines)
