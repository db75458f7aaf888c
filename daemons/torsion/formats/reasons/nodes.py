"""What pbs_mom says about its node and the runs on it."""

from torsion.formats.reasons.wording import Wording

_RETURNS = "the node returns by itself"

WORDINGS: dict[str, Wording] = {
    # Why a node has taken itself out.
    "folder_full": Wording(
        "{path} is full: {free_bytes} free, {needed_bytes} needed", f"free space and {_RETURNS}"
    ),
    "folder_out_of_inodes": Wording("{path} has no inodes left", f"remove files and {_RETURNS}"),
    "folder_unwritable": Wording("{path} cannot be written: {error}", f"mend it and {_RETURNS}"),
    "not_mounted": Wording("the shared folder {path} is not mounted", f"mount it and {_RETURNS}"),
    "shared_folder_failed": Wording(
        "the shared folder {path} cannot be used: {error}", f"mend the mount and {_RETURNS}"
    ),
    "check_hung": Wording("{subject} does not answer", f"once it does, {_RETURNS}"),
    "account_missing": Wording(
        "the node does not know the account {user}",
        f"run site.yml or mend its name service, and {_RETURNS}",
    ),
    "check_script_failed": Wording("{path} says: {error}", f"once it passes, {_RETURNS}"),
    "prologue_broken": Wording("{path} fails for any job: {error}", f"mend it and {_RETURNS}"),
    "bad_mom_config": Wording("{error}", f"mend the file or run site.yml, and {_RETURNS}"),
    "no_supervisors": Wording(
        "pbs_mom cannot start processes: {error}", f"mend that and {_RETURNS}"
    ),
    "trial_failed": Wording(
        "it cannot run jobs, not even a trial job of its own: {cause}", f"mend that and {_RETURNS}"
    ),
    # Why a job did not start.
    "mom_unprivileged": Wording(
        "pbs_mom runs as uid {uid}, so it cannot run jobs of {user}",
        "start the cluster as root to serve every user",
    ),
    "account_unknown": Wording(
        "the node has no account {user}", "an operator can add the user to the inventory"
    ),
    "account_differs": Wording(
        "{user} is uid {uid} on the submit host but {here} on the node",
        "an operator must make them the same",
    ),
    "group_denied": Wording("{user} is not in the group {group} on the node", "check group_list"),
    "directory_unusable": Wording(
        "cannot enter its start directory {path}: {error}", "create it, or give another with -d"
    ),
    "output_unopenable": Wording(
        "cannot open its output file {path}: {error}",
        "create the folder, or change the path with qalter -o or -e",
    ),
    "start_hung": Wording(
        "its start directory or its output file {path} gave no answer in {waited_seconds}",
        "check that file system",
    ),
    "start_vanished": Wording(
        "its start came to nothing, as when an account lookup or the TMPDIR folder hangs",
        "see the node's mom_logs",
    ),
    "cannot_execute": Wording("cannot run {program}: {error}", "check the command, or -S"),
    "cannot_write": Wording("the node cannot write {path}: {error}"),
    "node_error": Wording("the node could not do its part: {error}"),
    "stagein_failed": Wording("cannot stage in {source}: {error}", "check -W stagein"),
    "prologue_failed": Wording("{path} failed for it: {error}", "ask an operator"),
    "user_prologue_failed": Wording("{path} failed: {error}", "check that script"),
    "no_such_prologue": Wording(
        "mom_priv has neither prologue.{name} nor epilogue.{name}",
        "correct its -T, or ask an operator",
    ),
    "prologue_aborted": Wording("{path} aborted it: {error}"),
    # Why a job ended.
    "over_time": Wording(
        "over its {resource} limit: used {used_seconds} of {limit_seconds}",
        "ask for more with -l {resource}=",
    ),
    "over_memory": Wording(
        "over its memory limit: reached {used_bytes} with {resource}={limit_bytes}",
        "ask for more with -l {resource}=",
    ),
    "memory_ran_out": Wording(
        "the node ran out of memory, and a job that asked for none is ended first; "
        "it had reached {used_bytes}",
        "ask for what it needs with -l mem=",
    ),
    "memory_taken": Wording(
        "the node ran out of memory, although the job was within its {limit_bytes}",
        "an operator can look for what else holds memory there, such as files in /dev/shm",
    ),
    "too_many_processes": Wording(
        "it reached its limit of {limit} processes and threads on the node",
        "start fewer at once, or ask for more cores",
    ),
    "filled_disk": Wording(
        "it filled {path} with {used_bytes} of output and temporary files",
        "write large files to shared storage",
    ),
    "no_terminal": Wording(
        "qsub -I did not connect within {waited_seconds}", "check that ssh reaches the node"
    ),
    "terminal_lost": Wording("the connection to its terminal was lost"),
    "node_shut_down": Wording("its node was shut down"),
    "node_rebooted": Wording("its node restarted"),
    "run_interrupted": Wording("its node restarted, or its supervisor there was killed"),
    "starter_killed": Wording("its pbs_starter there was killed while starting it"),
    # What became of its files.
    "output_undelivered": Wording("its output could not be copied to {target}: {error}"),
    "output_stranded": Wording(
        "its output could not be copied to {target}: {error}", "it is kept on the node as {kept}"
    ),
    "output_moved": Wording(
        "its output could not be copied to {target}: {error}", "it is kept as {kept}"
    ),
    "output_diverted": Wording(
        "another user had taken the name {path}", "its output is in {kept} instead"
    ),
    "output_kept": Wording("its output was not copied back", "it is kept on the node as {kept}"),
    "stageout_failed": Wording(
        "cannot stage out to {target}: {error}", "{source} stays on the node"
    ),
    "stageout_missing": Wording("it made no {source} to stage out"),
    "part_uncleared": Wording("its node has yet to copy back its files"),
    "copy_interrupted": Wording("the copying of its files was cut short"),
    "output_unreadable": Wording("cannot read {path}: {error}"),
    "output_hung": Wording("the job's output file does not answer", "try again"),
    "output_on_terminal": Wording("an interactive job writes to its terminal, not to a file"),
}
