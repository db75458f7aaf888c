"""The same scripts against Torsion and real Slurm: squeue, sinfo, scontrol and scancel."""

import random
import shlex

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# Every field of these jobs stays the same while they are listed, but for the time used.
JOBS = """\
running=$(submit -n3 -w node1 --gres=gpu:1 -t 10 -A lab --wrap 'sleep 300')
await_state $running RUNNING
array=$(submit -H -a 1-5,9%2 -J a-rather-long-name --mem=1500 --wrap true)
waiting=$(submit -d afterok:$running,afterany:$array -N2 -C ib -L matlab -t 1-0 --wrap true)
later=$(submit -b now+1day -p short --comment=note -t 30 --wrap true)
await "squeue -h -j $waiting -o %r | grep -q Dep"
"""


def formats(letters, count):
    chance = random.Random(count)

    def field():
        width = chance.choice(["", "", "3", ".3", "12", ".12", ".25"])
        return f"%{width}{chance.choice(letters)}{chance.choice(['', ' ', ' | ', ',', '{}'])}"

    return [
        chance.choice(["", ">"]) + "".join(field() for _ in range(chance.randint(1, 6)))
        for _ in range(count)
    ]


def each(command, variants):
    return "".join(f"echo {shlex.quote(words)}; {command} {words}; echo $?\n" for words in variants)


def test_squeue_lays_out_any_format_as_slurm_does(oracle):
    variants = [
        f"-o '{text}'" for text in formats("aAbBcCdDEfFgGhHiIjJkKlmnNoOPrRtTuUvwWxXyz", 120)
    ]
    named = "jobid,jobarrayid:.30,name:5,state:.12|,reason:,numtasks,requeue,restartcnt,stdin"
    variants += [f"-O '{named}'", "-O username,tres-per-node,batchflag,exit_code,cpuspertask"]
    oracle.agree(JOBS + each("squeue", variants))


def test_squeue_chooses_and_sorts_jobs_as_slurm_does(oracle):
    variants = [
        "", "-h", "-r", "--me", "-u root,nobody", "-u 0", "-t pd", "-t R,PD", "--states=running",
        "-p short", "-p short,batch", "-p none", "-A lab", "-n wrap", "-w node1", "-w node2",
        "-L matlab", "-j $running", "-j$running,$later", "--job $array", "--jobs=${array}_2",
        "-j 99998,99999", "-j 99999", "-j x", "-S i", "-S -i", "--sort=j,-i", "-S l,i", "--bogus",
    ]  # fmt: skip
    script = each("SQUEUE_FORMAT='%i %P %t %R' squeue", variants)
    script += each("squeue", ["-t PD", "-t PD -l", "-j $later --start", "-s -o '%i %j %P %N'"])
    oracle.agree(JOBS + script)


def test_sinfo_groups_and_lays_out_nodes_as_slurm_does(oracle):
    variants = ["", "-l", "-s", "-N", "-N -l", "-h", "-p short", "-n node1", "-t idle", "-t mix"]
    variants += ["-t down", "-T", "-e", "-O partition,gres,cpusstate,statecomplete,nodelist"]
    drawn = formats("aAbBcCdDEfFgGhIlLmMNpPrRsStTwXYzZ", 80)
    script = each("sinfo", variants) + each("sinfo", [f"-o '{text}'" for text in drawn])
    drain = "scontrol update nodename=node2 state=drain reason='bad disk'\n"
    drained = each(
        "sinfo", ["", "-s", "-Nl -p batch", "-t drain", "-R -o '%E %N'", "-o '%n %T %C'"]
    )
    resume = "scontrol update nodename=node2 state=resume; await 'sinfo -n node2 | grep -q idle.n'"
    oracle.agree(JOBS + script + drain + drained + resume)


def test_scontrol_shows_slurms_records(oracle):
    # These name one cluster's processes, or follow from its own policy and hardware.
    own = "Priority|AllocNode:Sid|LastSchedEval|Port|OS|CPULoad|FreeMem|NodeAddr|RunTime|.*TRES"
    absent = "SystemComment|AccrueTime|BootTime|LastBusyTime|Watts|ExtSensors"
    show = f"""show() {{ scontrol show "$@" | grep -Ev '{absent}' | sed -E 's/ ({own})=[^ ]*//g'; }}
    """
    variants = ["job $running", "job $array", "job $waiting", "job $later", "node node1"]
    variants += ["partition", "part short", "job 99999", "node none", "partition none", "res"]
    variants += [
        "hostnames 'a[1-2]b[3,05-06],c'",
        "hostlist a1,a2,a4,b,a03,a9,a10",
        "hostlistsorted b2,a,b1",
    ]
    oracle.agree(JOBS + show + each("show", variants))


def test_scontrol_changes_jobs_as_slurm_does(oracle):
    changes = [
        "TimeLimit=20", "timelimit+=5", "TimeLimit-=10", "Name=other", "Comment='a b'", "Nice=7",
        "Partition=short", "Partition=batch", "MinMemoryNode=200", "Features=ib", "Features=",
        "NumTasks=2 NumCPUs=2",  "ExcNodeList=node1", "Licenses=matlab:2", "foo=1",
    ]  # fmt: skip
    listing = "squeue -h -j $job -o '%l %j %k %y %P %m %f %C %a %x %W'"
    script = "job=$(submit -H --wrap true)\n"
    script += "".join(
        f"scontrol update JobId=$job {words}; echo $?; {listing}\n" for words in changes
    )
    others = ["update job=$running partition=short", "update job=99999 name=x", "requeue $later"]
    others += ["update job=$running timelimit=5", "requeue 99999", "foo", "show foo", "hold"]
    others += ["update job=$array ArrayTaskThrottle=3", "hold $later", "uhold $waiting"]
    script += each("scontrol", others) + "scancel $job; squeue -S i -o '%i %l %r'"
    oracle.agree(JOBS + script)


def test_a_requeued_job_runs_again_and_knows_it(oracle):
    """slurmd refuses a job's new run within the second in which it ended the last one."""
    printed = oracle.agree("""
        job=$(submit -o out --open-mode=append \
            --wrap 'echo run $SLURM_RESTART_COUNT; [ -n "$SLURM_RESTART_COUNT" ] || sleep 300')
        await 'grep -q run out'; scontrol requeuehold $job; await_state $job PENDING
        await "[ \\$(date +%s) -gt $(date +%s) ]"
        scontrol release $job; scontrol update job=$job starttime=now 2>/dev/null
        await_end $job; grep ^run out
    """)
    assert printed == "run\nrun 1\n"


def test_scancel_ends_and_signals_as_slurm_does(oracle):
    variants = ["", "99999", "x", "-s FOO $running", "-u nobody-at-all", "-n other $running"]
    variants += ["${array}_2", "${array}_[3-4]", "-p short", "-t running -n none"]
    oracle.agree(
        JOBS
        + each("scancel", variants)
        + """
        squeue -r -S i -o '%i %T'
        job=$(submit -o out --wrap 'trap "echo caught" USR1; echo up; while :; do sleep 0.1; done')
        await 'grep -q up out'; scancel -b -s USR1 $job; await 'grep -q caught out'
        scancel $job; await_end $job; scancel -v $job; echo $?
        squeue -h -t all -j $job -o %T; scontrol show job $job | grep -o 'ExitCode=.*'
        grep -o 'error: .* JOB .* CANCELLED AT' out | sed 's/node./NODE/'
        """
    )
