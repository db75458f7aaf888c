"""What pbs_mom says about its node and the runs on it."""

from torsion.formats.reasons.wording import Wording
from torsion.model.reason_kinds import ReasonKind

_RETURNS = "the node returns by itself"

WORDINGS: dict[str, Wording] = {
    # Why a node has taken itself out.
    ReasonKind.DIRECTORY_FULL: Wording(
        "{path} is full: {free_bytes} free, {needed_bytes} needed", f"free space and {_RETURNS}"
    ),
    ReasonKind.DIRECTORY_OUT_OF_INODES: Wording(
        "{path} has no inodes left", f"remove files and {_RETURNS}"
    ),
    ReasonKind.DIRECTORY_UNWRITABLE: Wording(
        "{path} cannot be written: {error}", f"fix it and {_RETURNS}"
    ),
    ReasonKind.NOT_MOUNTED: Wording(
        "the shared directory {path} is not mounted", f"mount it and {_RETURNS}"
    ),
    ReasonKind.SHARED_DIRECTORY_FAILED: Wording(
        "the shared directory {path} cannot be used: {error}", f"fix the mount and {_RETURNS}"
    ),
    ReasonKind.CHECK_HUNG: Wording("{subject} does not answer", f"once it does, {_RETURNS}"),
    ReasonKind.ACCOUNT_MISSING: Wording(
        "the node does not know the account {user}",
        f"run site.yml or fix its name service, and {_RETURNS}",
    ),
    ReasonKind.SSSD_FAILED: Wording(
        "SSSD does not say whether {domain} is online: {error}",
        f"check sssd.service and the packages sssd-tools and sssd-dbus, and {_RETURNS}",
    ),
    ReasonKind.CHECK_SCRIPT_FAILED: Wording("{path} says: {error}", f"once it passes, {_RETURNS}"),
    ReasonKind.PROLOGUE_BROKEN: Wording(
        "{path} fails for any job: {error}", f"fix it and {_RETURNS}"
    ),
    ReasonKind.BAD_MOM_CONFIG: Wording("{error}", f"fix the file or run site.yml, and {_RETURNS}"),
    ReasonKind.NO_SUPERVISORS: Wording(
        "pbs_mom cannot start processes: {error}", f"fix that and {_RETURNS}"
    ),
    ReasonKind.TRIAL_FAILED: Wording(
        "it cannot run jobs, not even a trial job of its own: {cause}", f"fix that and {_RETURNS}"
    ),
    # Why a GPU is out of service.
    ReasonKind.GPU_VANISHED: Wording("the driver no longer lists it at {address}"),
    ReasonKind.GPU_UNUSABLE: Wording("the card at {address} cannot be used: {error}"),
    ReasonKind.GPU_FATAL_ERROR: Wording(
        "the card at {address} reported Xid {xid} ({meaning})",
        "reset it and run momctl -C for the node, or reboot the node",
    ),
    # Why a job did not start.
    ReasonKind.MOM_UNPRIVILEGED: Wording(
        "pbs_mom runs as uid {uid}, so it cannot run jobs of {user}",
        "start the cluster as root to serve every user",
    ),
    ReasonKind.ACCOUNT_UNKNOWN: Wording(
        "the node has no account {user}", "an operator can add the user to the inventory"
    ),
    ReasonKind.ACCOUNT_DIFFERS: Wording(
        "{user} is uid {uid} on the submit host but {here} on the node",
        "an operator must make them the same",
    ),
    ReasonKind.GROUP_DENIED: Wording(
        "{user} is not in the group {group} on the node", "check group_list"
    ),
    ReasonKind.DIRECTORY_UNUSABLE: Wording(
        "cannot enter its start directory {path}: {error}", "create it, or give another with -d"
    ),
    ReasonKind.OUTPUT_DIRECTORY_MISSING: Wording("the directory of {path} does not exist"),
    ReasonKind.OUTPUT_UNOPENABLE: Wording(
        "cannot open its output file {path}: {error}",
        "create the directory, or change the path with qalter -o or -e",
    ),
    ReasonKind.START_HUNG: Wording(
        "its start directory or its output file {path} gave no answer in {waited_seconds}",
        "check that file system",
    ),
    ReasonKind.START_VANISHED: Wording(
        "its start came to nothing, as when an account lookup or the TMPDIR directory hangs",
        "see the node's mom_logs",
    ),
    ReasonKind.CANNOT_EXECUTE: Wording("cannot run {program}: {error}", "check the command, or -S"),
    ReasonKind.CANNOT_WRITE: Wording("the node cannot write {path}: {error}"),
    ReasonKind.NODE_ERROR: Wording("the node could not do its part: {error}"),
    ReasonKind.STAGEIN_FAILED: Wording("cannot stage in {source}: {error}", "check -W stagein"),
    ReasonKind.PROLOGUE_FAILED: Wording("{path} failed for it: {error}", "ask an operator"),
    ReasonKind.USER_PROLOGUE_FAILED: Wording("{path} failed: {error}", "check that script"),
    ReasonKind.NO_SUCH_PROLOGUE: Wording(
        "mom_priv has neither prologue.{name} nor epilogue.{name}",
        "correct its -T, or ask an operator",
    ),
    ReasonKind.PROLOGUE_ABORTED: Wording("{path} aborted it: {error}"),
    # Why a job ended.
    ReasonKind.OVER_TIME: Wording(
        "over its {resource} limit: used {used_seconds} of {limit_seconds}",
        "`torsion why` on the job says how much {resource} to ask for",
    ),
    ReasonKind.OVER_MEMORY: Wording(
        "over its memory limit: reached {used_bytes} with {resource}={limit_bytes}",
        "`torsion why` on the job says how much {resource} to ask for",
    ),
    ReasonKind.MEMORY_RAN_OUT: Wording(
        "the node ran out of memory, and a job that asked for none is ended first; "
        "it had reached {used_bytes}",
        "`torsion why` on the job says how much mem to ask for",
    ),
    ReasonKind.MEMORY_TAKEN: Wording(
        "the node ran out of memory, although the job was within its {limit_bytes}",
        "an operator can look for what else holds memory there, such as files in /dev/shm",
    ),
    ReasonKind.TOO_MANY_PROCESSES: Wording(
        "it reached its limit of {limit} processes and threads on the node",
        "start fewer at once, or ask for more cores",
    ),
    ReasonKind.FILLED_DISK: Wording(
        "it filled {path} with {used_bytes} of output and temporary files",
        "write large files to shared storage",
    ),
    ReasonKind.NO_TERMINAL: Wording(
        "qsub -I did not connect within {waited_seconds}", "check that ssh reaches the node"
    ),
    ReasonKind.TERMINAL_LOST: Wording("the connection to its terminal was lost"),
    ReasonKind.NODE_SHUT_DOWN: Wording("its node was shut down"),
    ReasonKind.NODE_REBOOTED: Wording("its node restarted"),
    ReasonKind.RUN_INTERRUPTED: Wording("its node restarted, or its supervisor there was killed"),
    ReasonKind.STARTER_KILLED: Wording("its pbs_worker there was killed while starting it"),
    # What became of its files.
    ReasonKind.OUTPUT_UNDELIVERED: Wording("its output could not be copied to {target}: {error}"),
    ReasonKind.OUTPUT_STRANDED: Wording(
        "its output could not be copied to {target}: {error}", "it is kept on the node as {kept}"
    ),
    ReasonKind.OUTPUT_MOVED: Wording(
        "its output could not be copied to {target}: {error}", "it is kept as {kept}"
    ),
    ReasonKind.OUTPUT_DIVERTED: Wording(
        "another user had taken the name {path}", "its output is in {kept} instead"
    ),
    ReasonKind.OUTPUT_KEPT: Wording(
        "its output was not copied back", "it is kept on the node as {kept}"
    ),
    ReasonKind.STAGEOUT_FAILED: Wording(
        "cannot stage out to {target}: {error}", "{source} stays on the node"
    ),
    ReasonKind.STAGEOUT_MISSING: Wording("it made no {source} to stage out"),
    ReasonKind.PART_UNCLEARED: Wording("its node has yet to copy back its files"),
    ReasonKind.COPY_INTERRUPTED: Wording("the copying of its files was cut short"),
    ReasonKind.OUTPUT_UNREADABLE: Wording("cannot read {path}: {error}"),
    ReasonKind.OUTPUT_HUNG: Wording("the job's output file does not answer", "try again"),
    ReasonKind.OUTPUT_ON_TERMINAL: Wording(
        "an interactive job writes to its terminal, not to a file"
    ),
}
