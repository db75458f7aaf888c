"""Valid inputs for each target, from which the fuzzer starts."""

import shlex

import msgspec

from tests.fuzz import libtorque_targets
from tests.support.server import composed, directives, job, ref
from torsion.commands import relay
from torsion.commands.framework.session import Ask
from torsion.model.cluster.reservation import Reservation
from torsion.model.cluster.tokens import digest_of
from torsion.model.job.ranges import Ranges
from torsion.model.job.sweeps import Sweep
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.attach import Attach
from torsion.protocol.client import requests, task_requests, tokens
from torsion.protocol.client.audit import ListEdits
from torsion.protocol.client.node_queries import Diagnose, Peek
from torsion.protocol.client.sched_queries import Explain, Rank

_RESOURCES = """\
nodes=2:ppn=4:gpus=1:fat+n1:ppn=2#excl,walltime=1:02:03:04,mem=1.5gb
select=2:ncpus=4:mem=2gb:mpiprocs=2:ompthreads=2:ngpus=1+1:host=n1,place=scatter:excl
procs=3,pmem=100mw,cput=90,nice=-3,file=1tb,feature=fat,gres=matlab:2,software=matlab+1
ncpus=2,gpus=1,matlab=2,vmem=4G,advres=r1,naccesspolicy=singlejob,prologue=p.sh"""
_OPTIONS = """\
-N name -q batch@head -A lab -P x -p 5 -r n -j oe -k oe -m abe -M a@b.c,d -S /bin/sh@n1 -c n
-a 203001021200.30 -t 1-10,15%2 -o head:/tmp/o -e e/ -d . -w /tmp -F "a b" -K 5 -T x -h -n -V
-J 0-20:5 -v A=1,B='x,y',C -u root -b 3 -z -f
-W depend=afterok:2:3.head,afteranyarray:4[][2],umask=022,group_list=root,x=ADVRES:r,block=true
-W stagein=a@head:/b,stageout=c@head:d -W depend=on:2
– l nodes = 1 : ppn = 2 “remark” \\\n#PBS -N x # comment"""
_QMGR = """\
create queue q queue_type=Route,route_destinations="batch,q@head",enabled=t,started=t; p s
set queue batch resources_max.walltime = 1:00:00, resources_default.nodes=1:ppn=2, Priority=-3
s s managers += ana@*.lab; s s comment = 'it''s “so”' # why\nunset server managers
create node n3 np=4,properties=a,gpus=2\nactive node n1,n3\nset node state=offline,note="x"\nl n
s s next_job_number = 70, path_map += "Z:=/data", host_aliases = head:h; d n n2; p n @default
s s fairshare_half_life = 7:00:00:00, max_user_slots = 3\nlist queue batch enabled\nhelp set"""
_NODES = """\
n1 np=4 gpus=2 fat ib # remark\r\nn2:ts np = 8, properties=a,b note="a b"
\ufeffc[01-03,7].lab NP=2 note=“x”"""
_COMMANDS = """\
qstat -f -1 -t 4[] 2.head
qstat -x -F json -u root -a -n -s -T batch
qstat -Q -f batch
qselect -l walltime.gt.1:00 -p .le.5 -s QH -a .ge.1200 -h u -N x
qalter -l walltime=5 -W depend=afterok:2 -v A=b -h n -a 1200 -N x 3
qdel -t 1-2 -W 3 -m why 4[]
qhold -h uo 4[2]
qrls -t 2 4[]
qsig -s USR1 2
qmove batch 3
qorder 3 4[]
qrun -H n1+n2 3
qrerun 2
qmsg -O text 2
pbsnodes -o -N note n1
pbsnodes -x :fat
tracejob -n 3 -w 80 1
showq -i
checkjob 4
showstart 5
setres -s +1:00 -d 2:00:00 -u ana n1,n2
showres
job submit /numcores:1-2 /parametric:1-9:2 /runtime:0:1:0 /env:A=b /stdout:o* echo *
job add 5 /name:c /depend:a /validexitcodes:0,2..5 true
job modify 5 /priority:Highest /numcores:*-2
job list /state:Queued,Running /all /format:list
task view 5.1.2 /detailed
task cancel 5.1
job requeue 1"""

_DEFINITION = TaskDefinition(
    "a *", "a", Sweep(1, 9, 2), (), 1, 60, {"mem": "1gb"}, {"A": "b"}, "/w", "i", "o*"
)
_SOME = Ranges.parse("1-2,4")
_FILTER = requests.JobFilter(
    "batch", ("root@head",), "QR", comparisons=(requests.Comparison("walltime", "gt", "5"),)
)
_BODIES = (
    job("nodes=1:ppn=2,walltime=60", "1-5%2", "batch", "afterok:2", priority=1, not_before=9.0),
    job(mail_users=("a@b",), stage_in=("a@h:b",), umask=18, kill_delay=1, hints=("advres:r",)),
    composed(
        _DEFINITION, TaskDefinition("b", depends_on=("a",), valid_exit_codes="0..2"), max_cores=2
    ),
    requests.DeleteJob(ref("4[]"), _SOME, 5, True, "why"),
    requests.DeleteJob(ref(2), None, 5),
    requests.HoldJob(ref("4[]"), _SOME, "uo"),
    requests.ReleaseJob(ref("4[2]"), None, "us"),
    requests.AlterJob(
        ref(3), None, {"resources": {"mem": "1"}, "priority": 2}, {b"A": b""}, "n", ""
    ),
    requests.AlterJob(ref("4[]"), fields={"name": "x", "shells": ["/a"]}, array_limit=2),
    requests.MoveJob(ref(3), None, "batch"),
    requests.OrderJob(ref(3), None, ref(5)),
    requests.RerunJob(ref(2), None, True),
    requests.RerunJob(ref("4[]"), _SOME, failed_only=True),
    requests.SignalJob(ref(2), None, "10"),
    requests.MessageJob(ref(2), None, "text", "oe"),
    requests.RunJob(ref(3), None, "n1+n2", True),
    requests.Configure(directives("s q batch max_running = 2; s n n1 state += offline")),
    requests.Declare(directives("c q q queue_type=e", "n1 np=2"), True),
    requests.Reserve(Reservation("r", ("n1",), 1.9e9, 2e9, ("ana",))),
    requests.ListJobs((ref("4[]"), ref(5)), _FILTER, True, True, False, (1, 1)),
    requests.ListJobs(members=True, cursor=(4, 2)),
    requests.ListNodes(("n1",), 1),
    requests.ReadTrace(ref("5[1]")),
    requests.AskNode("n1", Diagnose(1)),
    requests.AskRun(ref(2), Peek("o", -5)),
    requests.AskScheduler(Explain(4)),
    requests.AskScheduler(Rank((4, 5), 1.8e9, True)),
    task_requests.AddTasks(ref(5), (_DEFINITION,)),
    task_requests.Cancel(ref(5), 1, 2, True, True, "why"),
    task_requests.Requeue(ref(5), 1, 1),
    task_requests.RunOnNodes(("n1",), TaskDefinition("true"), {b"A": b"b"}),
    task_requests.BrowseJobs(("root",), (), "w", "batch", "", 1.0, 5, 9),
    task_requests.ListTasks(ref(5), 1, (), 5, 1),
    task_requests.ListSubtasks(ref(5), 1, 2, (), True, 5, (1, 1), True),
    task_requests.ListSubtasks(ref("4[]"), limit=2, cursor=(1, 2)),
    tokens.IssueToken(digest_of("x"), tokens.TokenKind.LINK, 5.0, "label"),
    tokens.RevokeTokens("abc", "root", "head"),
    ListEdits(),
)
_ASKS = [msgspec.msgpack.encode(Ask("id", body, 1.0)) for body in _BODIES]
_CALL = b"/\0id\x0018\x00012\0\x003\0qstat\0-f\x002\0TZ=CET-1CEST,M3.5.0,M10.5.0/3\0COLUMNS=80"
_SBATCH_OPTIONS = """\
-N 1-2 -n 3 -c1 --mem=1G -t 1-2:03 -J "a b" -A lab -p batch,other --qos=high --exclusive # remark
--ntasks-per-node 2 --gres=gpu:1 --mem-per-gpu=9M --cpus-per-gpu=2 -C 'fat&(n1|n2)' -w n[1-2] -H
-a 1-9:2,20%3 -o %x-%4A_%a.%N -e err --open-mode=append --export=ALL,A='b,c' --signal=B:USR1@30
-d afterok:2:3,after:4_1+5,singleton -b now+2hours -L matlab:2 --nice=5 --mail-type=END,FAIL -x n2
-G 2 --mincpus=2 -O -m block:cyclic --hint=nomultithread --propagate=STACK --test-only -b 0704"""
# The digit picks the command, as `slurm_commands` does.
_SLURM_COMMANDS = """\
0 --wrap true -n2 --begin=2040-01-02T03:04 --comment=x
1 -t all -o '%.18i %9P %j|%R %M %S %E' -S P,-t -u root -r
1 -j 2,4_[1-2],4000000003 -O jobid:.9,tres-alloc,stdout -h
1 -s -w n1
2 -N -l -t idle,mix -n n[1-2] -S -c
2 -o '%#P %.5a %G %C' -e -R
3 -j 1,2.batch,4_1 -o JobID%-20,state,maxrss,reqtres -P --delimiter=, --units=G
3 -a -S 1970-01-02 -E now -s F,R -l --name=STDIN
4 -s USR1 -b 2 4_[1-2] 2.0
4 -t PD --me -n STDIN
5 update JobId=3 TimeLimit+=5 NumNodes=2 MinMemoryNode=9 Dependency=afterany:2 StdOut=%j Nice=3
5 update NodeName=n[1-2] State=DRAIN Reason=why
5 -o show job
5 show node n1
5 show hostlistsorted n2,n[03-04]
5 hold 4_1,name=STDIN
6 1
7 -N2 -n3 -t5 -I3 --mpi=pmix -l -o %j.%t -K1 --export=ALL,A=b true
7 --jobid=2 --overlap --pty bash
7 --jobid= true
8 -n2 --no-shell -K15 -J x"""
_STEPS = """\
-N1-2 -n3 -c1 -m plane=2 --cpu-bind=v,cores -o %x.%J.%3t -e none -i 0 -l --mem-per-cpu=1G -t 1:30
-n2 --gpus-per-task=1 --gpu-bind=single:2 -w n[1-2] --exact -W5 -K --export=NONE,A='b,c'
--mem-per-cpu=99999999999T
-O -n9 -r1 -x n1 --gres=gpu:1 --ntasks-per-gpu=2 --ntasks-per-node=9 --mpi=none --whole -E -u"""
_PROGRAMS = "0 first %t\n# why\n1-2,5 'second one' %o\n* rest\n"

SEEDS = {
    **libtorque_targets.SEEDS,
    "sbatch_script": [
        f"#!/bin/sh\r\n#SBATCH {line}\n\ntrue\n".encode() for line in _SBATCH_OPTIONS.splitlines()
    ],
    "slurm_commands": [
        bytes([int(line[0])]) + "\0".join(shlex.split(line[1:])).encode()
        for line in _SLURM_COMMANDS.splitlines()
    ],
    "srun_step": [
        ("\0".join(shlex.split(line)) + f"\n{programs}").encode()
        for line in _STEPS.splitlines()
        for programs in ("", _PROGRAMS)
    ],
    "hostlist": [b"n[1-3,007-012],a[1-2]b[3,5] c,n9,n10"],
    "directives": [
        f"#!/bin/sh\r\n#PBS {line}\n\ncat <<E\n#PBS -l x\nE\n".encode()
        for line in (*_OPTIONS.split("\n", 5), *(f"-l {each}" for each in _RESOURCES.splitlines()))
    ],
    "resources": _RESOURCES.encode().splitlines(),
    "qmgr": [_QMGR.encode(), *_QMGR.encode().splitlines()],
    "nodes_file": [_NODES.encode(), *_NODES.encode().splitlines()],
    "frames": [relay.frame(relay.CALL, _CALL), 2 * relay.frame(relay.ASK, _ASKS[0])],
    "commands": ["\0".join(shlex.split(line)).encode() for line in _COMMANDS.splitlines()],
    "requests": _ASKS,
    "job_socket": [msgspec.msgpack.encode(Attach((b"ls",), True, {b"A": b"b"}, 1, True, True))],
}
