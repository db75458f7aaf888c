"""A campaign's figures and verdicts, as text."""

from bisect import bisect
from collections import Counter, defaultdict
from itertools import pairwise
from statistics import median

from tests.soak.judge import LOST, Judge

_SHOWN = 8


def report(evidence, jobs, faults):
    """Whether every promise held, in a campaign of at least that size."""
    judge = Judge(evidence)
    _print_faults(evidence)
    _print_jobs(evidence, judge)
    print("\nMemory in each daemon's longest life")
    for (host, daemon), (growth, span, last) in sorted(judge.memory().items()):
        history = f", {last.history / 2**20:.0f} of them history" if last.history else ""
        size = f"{last.used / 2**20:.0f} MB{history}"
        print(f"  {host:8}{daemon:18}{span:7} jobs {growth / 2**20:+6.1f} MB, to {size}")
    verdicts = judge.verdicts()
    reached = sum(1 for _ in judge.jobs()), len(evidence.faults)
    short = reached[0] < jobs or reached[1] < faults
    size = f"the campaign has {jobs} jobs and {faults} faults"
    verdicts[size] = ["time ran out at {} and {}".format(*reached)] if short else []
    print()
    for promise, breaches in verdicts.items():
        print(f"BROKEN  {promise}: {len(breaches)}" if breaches else f"ok      {promise}")
        for breach in breaches[:_SHOWN]:
            print(f"          {breach[:600]}")
    return not any(verdicts.values())


def _print_faults(evidence):
    faults, kinds = evidence.faults, defaultdict(list)
    accepted = [each.ended for each in evidence.submissions if each.id]
    service = sorted([*accepted, *(run.began for run in evidence.runs)])
    for fault in faults:
        kinds[fault.host.rstrip("0123456789"), fault.kind].append(fault)
    print(f"\n{len(faults)} faults: median and longest time from its end until the host was well,")
    print("and on heads the longest time in which no job was accepted or started")
    for (where, kind), alike in sorted(kinds.items()):
        times = [fault.recovered - fault.ended for fault in alike]
        line = f"  {where:6}{kind:34}{len(times):4}{median(times):6.1f} s{max(times):6.1f} s"
        stall = max(_stall(fault, service) for fault in alike)
        print(f"{line}{stall:6.1f} s" if where == "head" else line)
    cuts = [fault.unsynced_lost for fault in faults if fault.unsynced_lost is not None]
    print(f"  {sum(cuts)} of {len(cuts)} power cuts took a file that was written just before")


def _stall(fault, times):
    around = times[max(0, bisect(times, fault.began) - 1) : bisect(times, fault.recovered) + 1]
    return max((later - earlier for earlier, later in pairwise(around)), default=0.0)


def _print_jobs(evidence, judge):
    counts = Counter()
    for job, _, job_id, runs in judge.jobs():
        listed = evidence.aftermath.jobs.get(job_id)
        counts.update(
            {
                "jobs, each member of an array for itself": 1,
                "members of arrays": bool(job.members),
                f"separate jobs by {job.door}": not job.members,
                "with -r n": not job.rerunnable,
                "on two nodes": job.nodes > 1,
                "deleted": bool(job.deleted),
                "started again": len(runs) > 1,
                "  of those, after the script's last line": any(run.ended for run in runs[:-1]),
                "with -r n, ended as lost": (lost := bool(listed and listed.status == LOST)),
                "  of those, before the script's first line": lost and not runs,
                "  of those, after its last": lost and any(run.ended for run in runs),
            }
        )
    failed = [each for each in evidence.submissions if not each.id]
    waits = sorted(each.ended - each.began for each in judge.acknowledged) or [0.0]
    print(f"\n{len(judge.acknowledged)} submissions got an id, and {len(failed)} failed")
    slow = sum(wait > 15 for wait in waits)
    print(f"  median {median(waits):.2f} s, longest {waits[-1]:.1f} s, {slow} over 15 s")
    for said, count in Counter(each.said for each in failed).most_common(_SHOWN):
        print(f"  {count:6} {said[:200]}")
    for what, count in counts.items():
        print(f"  {count:6} {what}")
