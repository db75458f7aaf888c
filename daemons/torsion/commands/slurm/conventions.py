"""What all of Slurm's commands have in common: their version, and how they report an error."""

from torsion.commands.framework.call import Call, NoAnswer, cause
from torsion.commands.framework.definition import Command, Conventions, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.relay import cannot_contact
from torsion.formats.slurm import VERSION
from torsion.formats.slurm.errors import SlurmError
from torsion.model.errors import Failure, Refused
from torsion.model.text import one_line

NO_FEDERATION = "there is one cluster, and no federation"
VERSION_OPTION = Option("--version -V", "show the release of Slurm that this command follows")
USAGE_OPTION = Option("--help --usage", "show this help")
CLUSTERS_OPTION = Option("--clusters -M --cluster", "this cluster's name, or all", "NAME")


def report(command: Command, error: Exception) -> tuple[str, int]:
    name = command.name
    if isinstance(error, UsageError):
        advice = f'Try "{name} --help" for more information'
        lines = (str(error), *getattr(error, "__notes__", ()))
        text = "".join(f"{name}: {one_line(line)}\n" for line in lines)
        return f"{text}{advice}\n", command.usage_status
    if isinstance(error, NoAnswer):
        return f"{name}: {one_line(cannot_contact(error))}\n", 1
    if isinstance(error, SlurmError):
        return error.text(name), error.status
    message = cause(error) if isinstance(error, Refused) else str(error)
    return f"{name}: error: {one_line(message)}\n", error.status if isinstance(
        error, Failure
    ) else 1


SLURM = Conventions(f"slurm {VERSION}\n", report)


def refused(flags: str, why: str, value: str = "") -> Option:
    return Option(flags, why, value, refused=True)


def check_clusters(call: Call, names: str | None) -> None:
    if names and not {"all", "-1", call.server_name} & set(names.split(",")):
        cause = f"this cluster is {call.server_name}, and federation is not supported"
        raise SlurmError(f"'{names[:60]}' can't be reached now, or it is an invalid entry", cause)


def variable(call: Call, name: str) -> str:
    return call.environment.get(name.encode(), b"").decode(errors="surrogateescape")
