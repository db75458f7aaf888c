"""The options by which squeue, scancel and sacct choose among jobs."""

from collections.abc import Callable, Iterable, Mapping

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments
from torsion.commands.slurm.conventions import variable
from torsion.formats.slurm import hostlists
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.listings.job_view import SlurmJob

# For each option, the values of a job of which one must be in the option's list.
_VALUES: dict[str, Callable[[SlurmJob], Iterable[str]]] = {
    "--account": lambda view: (view.spec.account,),
    "--constraints": lambda view: (view.features,),
    "--group": lambda view: (view.job.group, str(view.context.group_ids.get(view.job.group))),
    "--licenses": lambda view: (name for name, _ in view.job.request.counted),
    "--name": lambda view: (view.name,),
    "--nodelist": lambda view: (part.node for part in (view.run.parts if view.run else ())),
    "--partition": lambda view: (view.queue,),
    "--qos": lambda view: (view.spec.resources.get("qos", ""),),
    "--reservation": lambda view: (view.job.request.reservation,),
    "--user": lambda view: (view.user,),
    "--wckey": lambda view: (view.spec.project,),
}


def _name_and_uid(view: SlurmJob) -> tuple[str, str]:
    return view.user, str(view.job.owner.uid)


def with_variables(call: Call, arguments: Arguments, variables: Mapping[str, str]) -> Arguments:
    """Puts the options that variables give before those of the command line."""
    given = ((flag, variable(call, name)) for name, flag in variables.items())
    options = tuple((flag, value) for flag, value in given if value)
    return Arguments(arguments.words, options + arguments.options, arguments.operands)


class JobFilters:
    def __init__(self, call: Call, arguments: Arguments) -> None:
        typed = {flag: value for flag, value in arguments.options if flag in _VALUES}
        self.lists = {flag: set(filter(None, text.split(","))) for flag, text in typed.items()}
        if "--me" in arguments:
            self.lists["--user"] = {call.caller.user}
        self._by_uid = any(map(str.isdigit, self.lists.get("--user", ())))
        self._values = _VALUES | ({"--user": _name_and_uid} if self._by_uid else {})
        if "--nodelist" in typed:
            self.lists["--nodelist"] = set(hosts_in(typed["--nodelist"]))

    @property
    def users(self) -> tuple[str, ...]:
        """The names that the server can select by. It cannot if any user is given as a number."""
        return () if self._by_uid else tuple(sorted(self.lists.get("--user", ())))

    @property
    def reads_only_lines(self) -> bool:
        """Whether it can judge a BriefView."""
        return self.lists.keys() <= {"--name", "--partition", "--user"} and not self._by_uid

    async def unknown_users(self, call: Call) -> list[str]:
        others = (name for name in self.users[:100] if name != call.caller.user)
        return [name for name in others if not await call.account(name)]

    def admits(self, view: SlurmJob) -> bool:
        lists = self.lists.items()
        return all(not wanted.isdisjoint(self._values[flag](view)) for flag, wanted in lists)


def hosts_in(text: str) -> list[str]:
    try:
        return hostlists.expand(text)
    except ValueError as error:
        raise SlurmError(f"Invalid node name {text[:60]}", str(error)) from None
