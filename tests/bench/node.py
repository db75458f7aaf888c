"""What a job costs its node, beyond the job's own shell."""

import resource
import subprocess
import time
from statistics import median

import psutil

from tests.bench.peers.rows import Stamps
from tests.bench.peers.sides import Torsion
from tests.support.cluster import running_cluster, until
from tests.support.nodes import containment, fork_server_of, start_job, supervisor_of, write_script
from torsion.mom.supervisor.processes.worker import STREAM_SECONDS

SLOTS = 64
ROUNDS = 3
STARTS = 5
IDLE_SECONDS = 60


def cpu(*processes):
    """With that of their descendants, dead or alive."""
    return sum(sum(each.cpu_times()[:4]) for each in family(*processes))


def family(*processes):
    return [each for process in processes for each in (process, *process.children(recursive=True))]


def settle(fork_server):
    """Until only the supervisor in reserve is left."""
    until(lambda: len(fork_server.children(recursive=True)) <= 1)


def bare_shells(script, count):
    """Seconds of CPU for the same login shell and script, with no cluster."""
    before, line = resource.getrusage(resource.RUSAGE_CHILDREN), f"exec {script} 0\n".encode()
    for _ in range(count):
        subprocess.run(["-sh"], executable="/bin/sh", input=line, env={}, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cost_of_a_start(cluster, mom, fork_server, label, count, at_once, seconds, rerunnable="n"):
    """Members that are not rerunnable are started one by one, as separate jobs are."""
    script = write_script(cluster.work / "nap.sh", 'exec sleep "$1"')
    options = ["-t", f"1-{count}%{at_once}", "-S", "/bin/sh", "-F", seconds, "-r", rerunnable]
    rounds = []
    for _ in range(ROUNDS):
        before = cpu(mom), cpu(fork_server)
        cluster.wait(cluster.submit("", *options, script), timeout=300)
        settle(fork_server)
        used = cpu(mom) - before[0], cpu(fork_server) - before[1]
        rounds.append((*used, bare_shells(script, count)))
    whole, jobs, shell = (median(each) / count * 1000 for each in zip(*rounds, strict=True))
    beyond, daemon = whole - shell, whole - jobs
    print(
        f"a start and its end, {label}: {beyond:.1f} ms of CPU beyond the job's shell (target 5), "
        f"{beyond / shell:.1f} times that shell's {shell:.1f} ms; {daemon:.1f} ms of it in "
        f"pbs_mom; medians of {ROUNDS} arrays of {count}"
    )


def size_of_a_supervisor(cluster):
    cluster.wait(cluster.submit("true", "-t", "1-200%1", "-S", "/bin/sh"))  # it is a used one
    job_id = start_job(cluster, "echo; sleep 600", "-l", "mem=100mb,walltime=600")
    time.sleep(10)  # it measures the job and reports several times
    private = supervisor_of(cluster, job_id).memory_full_info().uss
    print(f"a running job's supervisor: {private / 1e6:.1f} MB of private memory (target 4)")
    cluster.run("qdel", job_id)
    cluster.wait(job_id)


def delay_of_a_start(cluster, label, pause):
    """From the side-by-side benchmark's `qsub` to its job's first instruction."""
    side, delays = Torsion(cluster), []
    stamps = Stamps(side)
    for _ in range(STARTS):
        time.sleep(pause)
        delays.append(stamps.seconds_until(1, lambda: side.run(side.submit(stamps.script))))
    print(f"qsub to first instruction, {label}: {median(delays) * 1000:.0f} ms, median of {STARTS}")


def cost_of_idling(mom, fork_server, door):
    settle(fork_server)
    processes, before = family(mom, door), cpu(mom, door)
    time.sleep(IDLE_SECONDS)
    share = (cpu(mom, door) - before) / IDLE_SECONDS
    sizes = [process.memory_full_info() for process in processes]
    print(
        f"an idle pbs_mom, its helpers and trqauthd: {share:.2%} of a core (target 0.2%); "
        f"{sum(size.pss for size in sizes) / 1e6:.0f} MB (target 100), or "
        f"{sum(size.rss for size in sizes) / 1e6:.0f} MB with shared pages counted in each"
    )


def main():
    with running_cluster(nodes=1, np=SLOTS) as cluster:
        mom = psutil.Process(cluster.pids()["pbs_mom@node1"])
        fork_server, door = fork_server_of(cluster), psutil.Process(cluster.pids()["trqauthd"])
        print(f"jobs are contained by {containment(cluster)}")
        cost_of_a_start(cluster, mom, fork_server, "in a series", 2000, 4, 0, rerunnable="y")
        cost_of_a_start(cluster, mom, fork_server, "in a stream of short jobs", 400, 4, 0)
        cost_of_a_start(cluster, mom, fork_server, "with a new supervisor", SLOTS, SLOTS, 2)
        size_of_a_supervisor(cluster)
        delay_of_a_start(cluster, "just after another job", 0.6)
        delay_of_a_start(cluster, "after a long rest", STREAM_SECONDS + 1)
        cost_of_idling(mom, fork_server, door)


if __name__ == "__main__":
    main()
