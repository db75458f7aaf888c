"""The options that qsub and qalter share."""

from torsion.commands.framework.definition import Option

JOB_OPTIONS = (
    Option("-A", "the account to charge", "ACCOUNT"),
    Option("-a", "start no sooner than [[[[CC]YY]MM]DD]hhmm[.SS], in your time zone", "TIME"),
    Option("-c", "none or enabled; jobs are not checkpointed", "LIST"),
    Option("-e", "where stderr goes, as for -o (default NAME.eNUMBER)", "PATH"),
    Option(
        "-j", "join the streams into the -o file (oe) or the -e one (eo)", "JOIN", ("oe", "eo", "n")
    ),
    Option("-K", "seconds from SIGTERM to SIGKILL, up to the queue's kill_delay", "SECONDS"),
    Option(
        "-k",
        "write these streams to your home directory on the node",
        "STREAMS",
        ("o", "e", "oe", "n"),
    ),
    Option(
        "-l",
        "resources, parted by commas: nodes=2:ppn=8[:gpus=1], walltime=HH:MM:SS, mem=4gb, "
        "procs=16, or select=2:ncpus=8",
        "LIST",
        ("nodes=", "walltime=", "mem=", "procs=", "select=", "pmem=", "cput="),
    ),
    Option("-M", "who gets the mail: USER[@HOST],...", "USERS"),
    Option(
        "-m",
        "mail on abort, begin, end or failure; n for none, p for never",
        "EVENTS",
        ("a", "abe", "f", "n", "p"),
    ),
    Option("-N", "the job's name", "NAME"),
    Option("-n -E", "share the job's nodes with no other job"),
    Option("-o", "where stdout goes: [HOST:]PATH or a directory (default NAME.oNUMBER)", "PATH"),
    Option("-P", "the project", "PROJECT"),
    Option("-p", "priority, from -1024 to 1023", "NUMBER"),
    Option("-r", "whether the job may start again after a failure of its node", "y|n", ("y", "n")),
    Option("-S", "the login shell that starts the script", "PATH"),
    Option("-T", "use the nodes' prologue.NAME and epilogue.NAME", "NAME"),
    Option(
        "-v",
        "variables for the job: NAME=value, or NAME to copy yours; for commas, NAME='a,b'",
        "LIST",
    ),
    Option("-L", "write -l select=TASKS:ncpus=CORES:mem=SIZE", "SPEC", refused=True),
)


def with_job_options(*more: Option) -> tuple[Option, ...]:
    return tuple(sorted((*JOB_OPTIONS, *more), key=lambda each: (each.flag.lower(), each.flag)))
