"""A campaign's figures and verdicts, as text."""

import re
from collections import Counter, defaultdict
from statistics import median

from tests.soak.judge import LOST, Judge

_SHOWN = 8
_QUICK_SECONDS = 1.0
_FEW_MEMBERS = 200  # A smaller array may start whole before its pace is known.


def report(evidence, jobs, faults, calm_jobs):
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
    reached = sum(not job.calm for job, *_ in judge.jobs()), len(evidence.faults)
    short = reached[0] < jobs or reached[1] < faults
    size = f"the campaign has {jobs} jobs among {faults} faults"
    verdicts[size] = ["time ran out at {} and {}".format(*reached)] if short else []
    life = max(
        (span for (_, name), (_, span, _) in judge.memory().items() if name == "pbs_server"),
        default=0,
    )
    verdicts[f"one pbs_server lives through {calm_jobs} jobs"] = [f"only {life}"] * (
        life < calm_jobs
    )
    has_arrays = any(job.rerunnable and job.members > _FEW_MEMBERS for job in judge.acknowledged)
    no_series = has_arrays and not evidence.aftermath.in_series
    verdicts["members of arrays run in series"] = ["none did"] * no_series
    print()
    for promise, breaches in verdicts.items():
        print(f"BROKEN  {promise}: {len(breaches)}" if breaches else f"ok      {promise}")
        for breach in breaches[:_SHOWN]:
            print(f"          {breach[:600]}")
    return not any(verdicts.values())


def _print_faults(evidence):
    faults, kinds = evidence.faults, defaultdict(list)
    for fault in faults:
        kinds[fault.host.rstrip("0123456789"), fault.kind].append(fault)
    waits = _longest_waits(evidence)
    print(f"\n{len(faults)} faults: median and longest time from its end until the host was well,")
    print("and on heads the longest wait of a submission on a host that had no fault itself")
    for (where, kind), alike in sorted(kinds.items()):
        times = [fault.recovered - fault.ended for fault in alike]
        line = f"  {where:6}{kind:34}{len(times):4}{median(times):6.1f} s{max(times):6.1f} s"
        print(f"{line}{waits[kind]:6.1f} s" if where == "head" else line)
    cuts = [fault.unsynced_lost for fault in faults if fault.unsynced_lost is not None]
    print(f"  {sum(cuts)} of {len(cuts)} power cuts took a file that was written just before")


def _longest_waits(evidence):
    """By kind of fault. A wait counts for the last fault of a head that it met."""
    waits = defaultdict(lambda: _QUICK_SECONDS)
    for job in evidence.submissions:
        if (wait := job.ended - job.began) > _QUICK_SECONDS:
            met = [fault for fault in evidence.faults if _overlap(fault, job)]
            hit = {host for each in met for host in (each.host, *re.findall(r"\w+", each.course))}
            of_heads = [fault.kind for fault in met if fault.host.startswith("head")]
            if of_heads and job.host not in hit:
                waits[of_heads[-1]] = max(waits[of_heads[-1]], wait)
    return waits


def _overlap(fault, submission):
    return fault.began <= submission.ended and submission.began <= fault.recovered


def _print_jobs(evidence, judge):
    counts = Counter()
    for job, _, job_id, runs in judge.jobs():
        listed = evidence.aftermath.jobs.get(job_id)
        counts.update(
            {
                "jobs, each member of an array for itself": 1,
                "in the calm": job.calm,
                "members of arrays": bool(job.members),
                "members of arrays, with -r n": bool(job.members) and not job.rerunnable,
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
    counts["members that ended in a series"] = evidence.aftermath.in_series
    failed = [each for each in evidence.submissions if not each.id]
    waits = sorted(each.ended - each.began for each in judge.acknowledged) or [0.0]
    print(f"\n{len(judge.acknowledged)} submissions got an id, and {len(failed)} failed")
    slow = sum(wait > 15 for wait in waits)
    print(f"  median {median(waits):.2f} s, longest {waits[-1]:.1f} s, {slow} over 15 s")
    for said, count in Counter(each.said for each in failed).most_common(_SHOWN):
        print(f"  {count:6} {said[:200]}")
    for what, count in counts.items():
        print(f"  {count:6} {what}")
