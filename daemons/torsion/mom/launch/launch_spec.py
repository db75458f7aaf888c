"""Builds a supervisor's launch spec from the server's StartRun order. It does no I/O."""

import os
import re
import shlex
from fnmatch import fnmatchcase

from torsion.model.cluster.hostnames import short_name
from torsion.model.job.task_definition import TaskDefinition
from torsion.mom.launch import gpus, job_environment
from torsion.mom.launch.limits import limits_of, rlimits_of
from torsion.mom.launch.task_launch import for_subtask, with_definition
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.supervisor.files.workspace import SYSTEM_TMP
from torsion.protocol.mom import Launch, StartRun
from torsion.protocol.supervisor import (
    FileLocation,
    Hooks,
    LaunchSpec,
    MemberSpec,
    RunLimits,
    StagedFile,
)

_UNUSUAL = re.compile(r"[^\w.-]")


def launch_spec_of(node: NodeConfig, start: StartRun) -> LaunchSpec:
    launch, config = start.launch, node.config
    run, spec = launch.run, launch.spec
    part = next(part for part in run.parts if part.node == node.host)
    first, own = part is run.parts[0], member_spec_of(node, launch, start.definition)
    aux = f"{node.home}/aux/{own.stem}"
    files = _host_files(node, launch, aux)
    script = ""
    if first and not (launch.task.command or start.definition or spec.interactive):
        script = f"{node.home}/mom_priv/jobs/{own.stem}.SC"
        files[script] = start.script
    command = launch.task.command
    if script and spec.direct and not spec.login_profile:
        command = (script, *shlex.split(launch.task.arguments))
    output_umask = config.job_output_file_umask if spec.umask is None else spec.umask
    ignored = tuple(name for name in RunLimits.__struct_fields__ if getattr(config, f"ign{name}"))
    given_gpus = gpus.given_gpus(node, part.gpus)
    launch_spec = LaunchSpec(
        run=run.id,
        spool=start.spool,
        home=node.home,
        job_id=launch.job_id,
        stem=own.stem,
        first=first,
        user=launch.owner.user,
        uid=launch.owner.uid,
        group=spec.group,
        variables=job_environment.inherited(node, start.environment),
        imposed=job_environment.imposed(node, launch, part, aux)
        | gpus.environment(node, given_gpus),
        files=files,
        resources=spec.resources,
        slots=part.slots,
        gpus=part.gpus,
        limits=limits_of(spec.resources),
        ignored=ignored,
        memory=0 if config.ignmem else part.memory,
        share=len(part.slots) / (run.slots or 1),
        cores=0 if run.exclusive else len(part.slots),
        cores_file=f"{config.local_nodes or f'{node.home}/mom_priv'}/.cores",
        kill_delay=launch.kill_delay,
        tmpdir=own.tmpdir,
        script=script,
        arguments=launch.task.arguments,
        command=command,
        shell=_shell(node.host, spec.shells),
        login=config.source_login_interactive if spec.interactive else config.source_login_batch,
        interactive=spec.interactive,
        rerunnable=spec.rerunnable,
        command_dir=config.command_dir,
        umask=spec.umask,
        output_umask=0o022 if output_umask is None else output_umask,
        nice=spec.request.nice,
        rlimits=rlimits_of(spec.request.limits),
        stage_in=_staged(node, launch, spec.stage_in) if first else (),
        stage_out=_staged(node, launch, spec.stage_out) if first else (),
        copier=config.rcpcmd,
        prologues=_hooks(node, launch, "prologue", first),
        epilogues=_hooks(node, launch, "epilogue", first),
        hook_seconds=config.prologalarm,
        queue=launch.queue,
        account=spec.account,
        parts=run.parts if first else (),
        part_index=run.parts.index(part),
        part_count=len(run.parts),
        first_node=run.parts[0].node,
        exclusive=run.exclusive,
        direct=spec.direct,
        dialect=spec.dialect,
        output_mode=spec.output_mode,
        soft_limits=spec.soft_limits,
        gpu_variables=node.gpu_variables,
        given_gpus=given_gpus,
        limit_rules=node.limit_rules,
        node_slots=start.node_slots,
        hardware_root=config.hardware_root,
        denied_devices=gpus.denied_devices(node, part.gpus),
    )
    if start.definition:
        launch_spec = with_definition(
            launch_spec, node, launch, start.definition, start.environment
        )
    return launch_spec.for_member(own)


def member_spec_of(
    node: NodeConfig, launch: Launch, definition: TaskDefinition | None
) -> MemberSpec:
    spec, stem = launch.spec, _stem(launch)
    has_streams = launch.run.parts[0].node == node.host and not (spec.interactive or definition)
    own = MemberSpec(
        member=launch.run.id.member,
        job_id=launch.job_id,
        job_name=launch.job_name,
        stem=stem,
        tmpdir=_tmpdir(node.config.tmpdir, stem, launch.run.started_at),
        imposed=job_environment.of_member(launch),
        streams=_streams(node, launch) if has_streams else (),
        stdin=spec.input_path,
        directory=spec.init_dir,
    )
    shell = _shell(node.host, spec.shells) if spec.shells else ""
    return for_subtask(own, node, launch, definition, shell) if definition else own


def _stem(launch: Launch) -> str:
    """Returns the base name of a run's files: the job's id, without a shell's pattern brackets."""
    run = launch.run.id
    stem = _UNUSUAL.sub("_", launch.job_id.replace("[", "-").replace("]", ""))
    return stem if (run.task, run.attempt) == (1, 1) else f"{stem}.{run.task}.{run.attempt}"


def _tmpdir(directory: str, stem: str, started_at: float) -> str:
    """Jobs of several clusters may share /var/tmp, so there the name includes the start time."""
    suffix = int(started_at * 1000) % 0x10000
    return f"{directory}/{stem}" if directory else f"{SYSTEM_TMP}/pbs.{stem}.{suffix:04x}"


def _host_files(node: NodeConfig, launch: Launch, aux: str) -> dict[str, bytes]:
    parts, suffix = launch.run.parts, node.config.nodefile_suffix
    lists = {
        aux: (f"{part.node}{suffix}\n" * part.ranks for part in parts),
        f"{aux}gpu": (f"{part.node}-gpu{gpu}\n" for part in parts for gpu in part.gpus),
    }
    if not job_environment.is_one_rank(launch.run):
        # Open MPI gives all of its cores to a host that is listed once, so it gets explicit counts.
        lists[f"{aux}mpi"] = (f"{part.node}{suffix} slots={part.ranks}\n" for part in parts)
    return {path: text.encode() for path, lines in lists.items() if (text := "".join(lines))}


def _shell(host: str, shells: tuple[str, ...]) -> str:
    by_host = {short_name(at.lower()): path for path, _, at in (s.partition("@") for s in shells)}
    return by_host.get(short_name(host.lower())) or by_host.get("", "")


def _streams(node: NodeConfig, launch: Launch) -> tuple[FileLocation, ...]:
    spec, run = launch.spec, launch.run.id
    locations = {"o": _location(node, launch.output_path), "e": _location(node, launch.error_path)}
    for letter in locations:
        if letter in spec.keep and "d" not in spec.keep:
            member = f"-{run.member}" if launch.task.array else ""
            name = f"{spec.name.replace('/', '_')}.{letter}{run.job}{member}"
            locations[letter] = _location(node, f"{node.host}:{name}")
        elif letter in spec.keep or spec.direct or node.config.spool_as_final_name:
            locations[letter] = FileLocation(node.host, locations[letter].path, (("/", "/"),))
    return tuple(locations[letter] for letter in {"oe": "o", "eo": "e"}.get(spec.join, "oe"))


def _location(node: NodeConfig, text: str) -> FileLocation:
    host, _, path = text.partition(":")
    names = (host.lower(), short_name(host.lower()))
    mounts = [
        (rule.there, rule.here)
        for rule in node.config.usecp
        # The rule may name a host with its domain, while the inventory uses its short name.
        if any(fnmatchcase(name, rule.hosts) for name in names)
        or ("." not in host and fnmatchcase(names[0], short_name(rule.hosts)))
    ]
    mounts += [(directory, directory) for directory in node.config.shared_dir]
    if node.host.lower() in names:
        mounts.append(("/", "/"))
    return FileLocation(host, path, tuple(mounts))


def _staged(node: NodeConfig, launch: Launch, entries: tuple[str, ...]) -> tuple[StagedFile, ...]:
    pairs = (entry.partition("@")[::2] for entry in entries)
    return tuple(
        StagedFile(
            local, _location(node, there if ":" in there else f"{launch.submit_host}:{there}")
        )
        for local, there in pairs
    )


def _hooks(node: NodeConfig, launch: Launch, kind: str, first: bool) -> Hooks:
    base, spec = f"{node.home}/mom_priv/{kind}", launch.spec
    if not first:
        return Hooks((f"{base}.parallel",), (f"{base}.user.parallel",))
    # The script that `qsub -T` names runs as root, in addition to the site's prologue. The name
    # must not be able to select any other file.
    name = spec.prologue_name
    allowed = re.fullmatch(r"[\w-]+", name) and name not in ("user", "parallel")
    chosen = f"{base}.{name}" if allowed else ""
    own = os.path.join(spec.workdir, spec.resources[kind]) if kind in spec.resources else ""
    return Hooks((base, chosen) if chosen else (base,), (f"{base}.user",), own, chosen)
