"""Submits the job that some options describe, for sbatch, salloc and srun."""

import os.path
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from torsion.commands.framework.call import Call, Expected
from torsion.commands.slurm.conventions import check_clusters
from torsion.commands.slurm.groups import group_id
from torsion.commands.torque.cluster.paging import node_pages
from torsion.formats.slurm import hostlists, values, variables
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.submission import conditions, refusals
from torsion.formats.slurm.submission.options import LIMITS, Options
from torsion.formats.slurm.submission.request import specs_of
from torsion.model.errors import Code, Refused
from torsion.model.job.spec import MAX_ENVIRONMENT_BYTES, Environment, Identity
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Describe, Submit

_MOST_PARTITIONS = 16
_HOST_FILE_BYTES = 1 << 20
# Each of the limits, as /proc/PID/limits calls it.
_LIMIT_LINES = {
    "AS": "address space", "CORE": "core file size", "CPU": "cpu time", "DATA": "data size",
    "FSIZE": "file size", "MEMLOCK": "locked memory", "NOFILE": "open files",
    "NPROC": "processes", "RSS": "resident set", "STACK": "stack size",
}  # fmt: skip
_LIMIT_LINE = re.compile(r"^Max ([a-z ]+?)  +(\w+)", re.MULTILINE)


async def requests_of(call: Call, options: Options, **fields: Any) -> list[Submit]:
    """Returns requests with no script or command, of which `submit` takes the first that fits.

    `fields` are further ones of JobSpec. Raises SlurmError.
    """
    check_clusters(call, options.get("clusters"))
    options = options | await hosts_in_files(call, options)
    await _check_hosts(call, options)
    directory = (
        os.path.join(call.directory, options["chdir"]) if options.get("chdir") else call.directory
    )
    specs = specs_of(options, directory, call.directory, datetime.now(call.zone))
    own = await _exported_file(call, options["export-file"]) if "export-file" in options else None
    environment, complete = variables.exported(own or call.environment, options.get("export", ""))
    run_as = await _run_as(call, options["uid"]) if "uid" in options else None
    if (gid := await group_id(options.get("gid") or (run_as or call.caller).group)) is not None:
        environment[b"SLURM_JOB_GID"] = b"%d" % gid
    if dependency := options.get("dependency", ""):
        environment[b"SLURM_JOB_DEPENDENCY"] = dependency.encode(errors="replace")
    fields = {"umask": call.umask, "soft_limits": await limits_of(call, options)} | fields
    if "get-user-env" in options or not (
        complete or own or options.get("export", "").upper() == "NIL"
    ):
        fields.setdefault("login_profile", True)
    array = values.parse_array(options["array"]) if "array" in options else None
    depend = conditions.dependency(dependency)[0]
    return [
        Submit(
            replace(spec, **fields),
            environment=environment,
            queue=queue,
            array=array,
            hold="hold" in options,
            depend=depend,
            run_as=run_as,
        )
        for queue in options.get("partition", "").split(",")[:_MOST_PARTITIONS]
        for spec in specs
    ]


async def submit(
    call: Call, options: Options, requests: Sequence[Submit], expected: type[Expected]
) -> Expected:
    """Raises SlurmError, with the refusal of the first request."""
    refused: list[tuple[Submit, Refused]] = []
    for request in requests:
        try:
            return await call.ask(request, expected)
        except Refused as refusal:
            refused.append((request, refusal))
            if refusal.code in (Code.UNKNOWN_QUEUE, Code.BAD_DEPENDENCY, Code.BAD_USER):
                del refused[:-1]
                break
    raise await _explained(call, options, *refused[0])


async def _explained(call: Call, options: Options, request: Submit, refusal: Refused) -> SlurmError:
    cluster = None
    if refusal.code in (Code.EXCEEDS_LIMITS, Code.BAD_VALUE, Code.UNKNOWN_RESOURCE):
        nodes = [row.node async for page in node_pages(call) for row in page.rows]
        cluster = await call.ask(Describe(), Description), nodes
    return refusals.of_submission(options, request, refusal, cluster)


async def _check_hosts(call: Call, options: Options) -> None:
    """The server takes a name that no node has, but in --exclude that hides a typing error."""
    if names := hostlists.expand(f"{options.get('exclude', '')} {options.get('nodelist', '')}"):
        try:
            async for _ in node_pages(call, names):
                pass
        except Refused as error:
            raise SlurmError(conditions.FAILED + refusals.phrase_of(error), error.detail) from None


async def hosts_in_files(call: Call, options: Options) -> Options:
    paths = {
        name: options[name] for name in ("nodelist", "exclude") if "/" in options.get(name, "")
    }
    paths |= {"nodelist": options["nodefile"]} if "nodefile" in options else {}
    found = {}
    for name, path in paths.items():
        try:
            text = (await call.read_file(path, _HOST_FILE_BYTES)).decode("utf-8-sig")
            hosts = hostlists.expand(re.sub(r"#.*|\*[0-9]+", "", text))
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise SlurmError(f"Invalid --{name} node file", f"{path}: {cause}", 255) from None
        found[name] = hostlists.compress(dict.fromkeys(hosts))
    return found


async def _exported_file(call: Call, path: str) -> Environment:
    try:
        source = f"/proc/self/fd/{path}" if path.isdigit() else path
        data = await call.read_file(source, MAX_ENVIRONMENT_BYTES + 1)
    except OSError as error:
        raise SlurmError(f"Could not open user environment file at {path}", str(error)) from None
    entries = (entry.partition(b"=") for entry in data.split(b"\0"))
    return {name: value for name, equals, value in entries if name and equals} | {
        b"SLURM_EXPORT_ENV": b"ALL"
    }


async def _run_as(call: Call, user: str) -> Identity | None:
    if user in (call.caller.user, str(call.caller.uid)):
        return None
    if account := await call.account(user):
        return account
    raise SlurmError("Invalid --uid specification", f"there is no user called {user[:60]}", 255)


async def limits_of(call: Call, options: Options) -> dict[str, int]:
    wanted = options.get("propagate", ",".join(LIMITS))
    if wanted == "NONE":
        return {}
    text = (await call.read_file("/proc/self/limits", 4096)).decode(errors="replace")
    return dict(_soft_limits(dict(_LIMIT_LINE.findall(text)), wanted.split(",")))


def _soft_limits(lines: dict[str, str], names: list[str]) -> Iterator[tuple[str, int]]:
    for name in names:
        if value := lines.get(_LIMIT_LINES[name]):
            yield name, int(value) if value.isdigit() and len(value) < 19 else -1
