"""Checks a working directory on the nodes, as the user, since the daemon cannot enter a home."""

from dataclasses import replace
from itertools import islice

from torsion.commands.framework.call import NoAnswer
from torsion.model.errors import Code, Refused, listed
from torsion.model.job.windows_paths import is_windows
from torsion.protocol.client.file_queries import DirectoryState, FindDirectory
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Describe
from torsion.protocol.client.task_requests import CreateJob
from torsion.web.api.server_client import ServerClient
from torsion.web.api.to_requests import from_home, on_the_nodes

_KINDS_OF_NODE = 8
_MOST_DIRECTORIES = 4
_PATIENCE_SECONDS = 3.0


def require_directory(server: ServerClient, path: str, field: str) -> None:
    """Raises Refused if no kind of node has it. A job may be submitted while no node answers."""
    lacking: list[DirectoryState] = []
    impatient = replace(server, patience=_PATIENCE_SECONDS)
    for kind in range(_KINDS_OF_NODE):
        try:
            found = impatient.ask(FindDirectory(path, kind), DirectoryState)
        except NoAnswer:
            return
        except Refused as refusal:
            if refusal.code is Code.UNAVAILABLE:  # There is no further kind.
                break
            return  # The submission will say what else is wrong.
        if not found.error:
            return
        lacking.append(found)
    if not lacking:
        return
    where = listed(each.node for each in lacking)
    detail = f"you cannot enter the directory {path[:200]} on {where}: {lacking[0].error}"
    raise Refused(Code.BAD_VALUE, f"{detail}; create it, or name one that the nodes share", field)


def require_workdirs(server: ServerClient, job: CreateJob, field_prefix: str = "") -> None:
    """Of a sweep that has a directory for each subtask, the first and the last are checked."""
    description, home = server.ask(Describe(), Description), server.home()
    base = on_the_nodes(job.spec.init_dir, description, f"{field_prefix}workdir") or home
    fields = {base: "workdir"} if job.spec.init_dir else {}
    for position, task in enumerate(job.tasks):
        field = f"tasks.{position}.workdir"
        for sub in (1, task.sweep.size if task.sweep else 1) if task.workdir else ():
            path = on_the_nodes(task.of_subtask(sub).workdir, description, field_prefix + field)
            path = path.replace("\\", "/") if is_windows(task.workdir) else path
            fields.setdefault(from_home(path, home if path.startswith("~") else base), field)
    for path, field in islice(fields.items(), _MOST_DIRECTORIES):
        require_directory(server, path, field_prefix + field)
