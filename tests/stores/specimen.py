"""A small store with some of everything. `python -m tests.stores.specimen NAME` writes a specimen.

The store is packed if NAME begins with format-2. A specimen is never written again: every later
release must open it.
"""

import json
import shutil
import sys
from pathlib import Path

from tests.support.cluster import TORSION, running_cluster, until
from tests.support.packing import pack

HERE = Path(__file__).parent
SETTINGS = """
create queue long queue_type=e,enabled=t,started=f,Priority=7,resources_max.walltime=48:00:00
create queue inbox queue_type=r,enabled=t,started=t,route_destinations=long
set server history_days = 100000, keep_completed = 0, acl_roots = root, managers = ana@localhost
set queue long keep_completed = 999999999
set node node2 note = "by the window"
"""
# Each shows what is stored, and nothing that depends on the day or on who asks.
VIEWS = (
    *(f"qstat -f -1 {job}" for job in ("1", "2[]", "2[1]", "2[2]", "3", "4", "5", "6[]", "7")),
    *("qstat -f -1 8", "qstat -f -1 9", "squeue -j 8 -o %j,%k,%r"),
    "tracejob 4",
    "qmgr -c 'print queue long'",
    "qmgr -c 'print queue inbox'",
    "qmgr -c 'print node node2'",
    "tracejob 1",
    "job listtasks 3",
    "job output 3",
    "task view 3.2",
)


def shell(cluster, command):
    environment = f"PATH={cluster.dir}/bin:/usr/bin:/bin TZ=UTC TORSION_SOCKET=$TORSION_SOCKET"
    line = f'exec env -i {environment} sh -fc "$0"'
    return cluster.run("sh", "-c", line, command, cwd="/").stdout


def fill(cluster):
    def qsub(options, script="true"):
        shell(cluster, f"echo '{script}' | qsub -o /dev/null -e /dev/null {options}")

    cluster.qmgr(SETTINGS)
    qsub("-N größe -A physics -v A=b -l nodes=2:ppn=2,walltime=60", "exit 3")
    qsub("-t 1-2", "exit $((PBS_ARRAYID - 1))")
    shell(cluster, "job new /jobname:pricing")
    shell(cluster, "job add 3 /name:each /parametric:1-3 echo rate '*'")
    shell(cluster, "job add 3 /depend:each echo sum; job submit /id:3")
    until(lambda: not shell(cluster, "qstat"))
    qsub("-h -v CODE=5", "exit $CODE")
    qsub("-W depend=afternotok:4")
    qsub("-q inbox -J 1-9:2 -l select=1:ncpus=2")
    qsub("-q long -a 209901010000")
    shell(cluster, "qdel 6[3]; setres -n upgrade -s 08:00_03/14/2099 -d 4:00:00 node2")
    cluster.run(*TORSION, "token", "create", "laptop")
    shell(
        cluster, "sbatch -H -J slurm --comment=kept --signal=USR1@30 -t 5 -o /dev/null --wrap true"
    )
    qsub("-W depend=singleton -N slurm")


def main(name):
    with running_cluster() as cluster:
        fill(cluster)
        views = {command: shell(cluster, command).splitlines() for command in VIEWS}
        if name.startswith("format-2"):
            pack(cluster)
        cluster.down()
        data = cluster.dir / "redis/appendonlydir"
        target = HERE / name
        shutil.copytree(data, target / data.name)
    text = json.dumps(views, indent=1, ensure_ascii=False)
    (target / "seen.json").write_text(text + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
