"""What `scontrol show job` prints."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import tzinfo

from torsion.formats.reasons import sentence
from torsion.formats.slurm.listings import states
from torsion.formats.slurm.listings.columns import NULL, pairs
from torsion.formats.slurm.listings.job_view import SlurmJob
from torsion.formats.slurm.values import UNLIMITED, clock
from torsion.model.text import one_line

Line = Mapping[str, object]


def record(lines: Iterable[Line], oneliner: bool) -> str:
    texts = [one_line(pairs(line)) for line in lines]
    return " ".join(texts) + "\n" if oneliner else "\n   ".join(texts) + "\n\n"


def job_lines(view: SlurmJob, zone: tzinfo) -> Iterator[Line]:
    job, spec, time, options = view.job, view.spec, view.context.time, view.options
    array: dict[str, object] = (
        {"ArrayJobId": job.number, "ArrayTaskId": view.indices} if view.indices else {}
    )
    if job.array and job.array.limit:
        array["ArrayTaskThrottle"] = job.array.limit
    gid = view.context.group_ids.get(job.group)
    yield {"JobId": view.number, **array, "JobName": spec.name}
    yield {
        "UserId": f"{job.owner.user}({job.owner.uid})",
        "GroupId": job.group if gid is None else f"{job.group}({gid})",
        "MCS_label": "N/A",
    }
    yield {
        "Priority": view.priority,
        "Nice": view.nice,
        "Account": spec.account or NULL,
        "QOS": spec.resources.get("qos", NULL),
        **({"WCKey": spec.project} if spec.project else {}),
    }
    yield {
        "JobState": view.state,
        "Reason": view.reason.replace(" ", "_"),
        "Dependency": view.dependency or NULL,
    }
    yield {
        "Requeue": int(spec.rerunnable),
        "Restarts": view.restarts,
        "BatchFlag": int(view.is_batch),
        "Reboot": 0,
        "ExitCode": "{}:{}".format(*view.exit_code),
    }
    yield {
        "RunTime": clock(view.elapsed),
        "TimeLimit": clock(view.time_limit) if view.time_limit else UNLIMITED,
        "TimeMin": clock(int(options["time-min"]) * 60) if "time-min" in options else "N/A",
    }
    yield {"SubmitTime": time(job.created_at), "EligibleTime": time(view.eligible_at)}
    yield {"AccrueTime": time(view.accrues_from)}
    yield {
        "StartTime": time(view.expected_start),
        "EndTime": time(view.expected_end),
        "Deadline": "N/A",
    }
    yield {
        "SuspendTime": "None",
        "SecsPreSuspend": 0,
        "LastSchedEval": time(job.modified_at),
        "Scheduler": "Main",
    }
    yield {"Partition": job.queue, "AllocNode:Sid": f"{job.submit_host}:0"}
    yield from _placement(view)
    yield {"Command": view.command or NULL}
    yield {"WorkDir": view.directory}
    if spec.comment:
        yield {"Comment": f"{spec.comment} "}
    reason = None if view.state in (states.RUNNING, states.COMPLETED) else view.row.reason
    if cause := reason or (view.run and view.run.obit and view.run.obit.undelivered):
        # Programs take each word that has an equals sign for a field.
        yield {"SystemComment": sentence(cause, zone).replace("=", " ")}
    if view.path("o"):
        yield from (
            {"StdErr": view.path("e")},
            {"StdIn": view.path("i")},
            {"StdOut": view.path("o")},
        )
    yield {"Power": ""}
    yield from _extras(view)
    yield {}


def _placement(view: SlurmJob) -> Iterator[Line]:
    options, (memory, per_cpu) = view.options, view.least_memory
    yield {
        "ReqNodeList": view.hosts("nodelist", "hostlist") or NULL,
        "ExcNodeList": view.hosts("exclude", "excludenodes") or NULL,
    }
    yield {"NodeList": view.nodelist}
    if view.run:
        yield {"BatchHost": view.run.parts[0].node}
    yield {
        "NumNodes": options["nodes"] if "nodes" in options and not view.run else view.nodes,
        "NumCPUs": view.cpus,
        "NumTasks": view.tasks,
        "CPUs/Task": view.cpus_per_task,
        "ReqB:S:C:T": f"0:0:*:{options.get('threads-per-core', '*')}",
    }
    yield {"TRES": pairs(view.resources(), ",")}
    per_node, per_core = options.get("ntasks-per-node", 0), options.get("ntasks-per-core", "*")
    yield {"Socks/Node": "*", "NtasksPerN:B:S:C": f"{per_node}:0:*:{per_core}", "CoreSpec": "*"}
    yield {
        "MinCPUsNode": view.cpus_per_node,
        "MinMemoryCPU" if per_cpu else "MinMemoryNode": view.context.size(memory),
        "MinTmpDiskNode": 0,
    }
    yield {"Features": view.features or NULL, "DelayBoot": "00:00:00"}
    if view.job.request.reservation:
        yield {"Reservation": view.job.request.reservation}
    yield {
        "OverSubscribe": "NO" if view.job.request.exclusive else "OK",
        "Contiguous": 0,
        "Licenses": view.licenses or NULL,
        "Network": NULL,
    }


def _extras(view: SlurmJob) -> Iterator[Line]:
    options = view.options
    for name, option in (("CpusPerTres", "cpus-per-gpu"), ("MemPerTres", "mem-per-gpu")):
        if option in options:
            yield {name: f"gres:gpu:{options[option]}"}
    for scope, option in (("Job", "gpus"), ("Node", "gpus-per-node"), ("Task", "gpus-per-task")):
        if gpus := view.gpus(option):
            yield {f"TresPer{scope}": gpus}
    if options.get("mail-type", "NONE") != "NONE":
        users = ",".join(view.spec.mail_users) or view.job.owner.user
        yield {"MailUser": users, "MailType": options["mail-type"]}
