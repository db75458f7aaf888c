"""Torsion as shipped, Debian's Slurm at its fastest, and no scheduler at all, side by side."""

import argparse
import getpass
import json
import os
import pwd
import time
from contextlib import ExitStack
from pathlib import Path

from tests.bench.peers import sides, slurm_side
from tests.bench.peers.account import as_ordinary_user
from tests.bench.peers.chart import LABELS, chart
from tests.bench.peers.rows import ROWS
from tests.slurm import real_slurm


def judged(row, figures):
    """`times_slurm` and `times_floor` are above 1 where Torsion is the faster."""
    ours = figures["torsion"]
    ratios = {
        f"times_{name}": figures[name] / ours if row.unit == "ms" else ours / figures[name]
        for name in figures
        if name != "torsion"
    }
    if row.times_slurm:
        target = f"{row.times_slurm:g} times as fast as Slurm"
        met = ratios["times_slurm"] >= row.times_slurm if "slurm" in figures else None
        if row.times_floor:
            target += f", and {row.times_floor:.0%} of the floor's speed"
            met = ratios["times_floor"] >= row.times_floor and met
    elif row.over_floor:
        target = f"at most {row.over_floor:g} ms over the floor"
        met = ours - figures["floor"] <= row.over_floor
    else:
        target, met = f"{row.at_least:,} {row.unit}", ours >= row.at_least
    about = {"work": row.work, "unit": row.unit, "floor_is": row.floor}
    return about | figures | ratios | {"target": target, "met": met}


def shown(name, result):
    figures = [f"{label} {result[side]:,.1f}" for side, label in LABELS.items() if side in result]
    ratios = [f"{result['times_floor']:.2f} times the floor's speed"]
    if "slurm" in result:
        ratios.append(f"{result['times_slurm']:.2f} times Slurm's")
    if result["unit"] == "ms":
        ratios.append(f"{result['torsion'] - result['floor']:.1f} ms over the floor")
    verdict = {True: "MET", False: "MISSED", None: "NOT JUDGED"}[result["met"]]
    return (
        f"{result['work']} ({name})\n"
        f"  {result['unit']}: {', '.join(figures)} ({result['floor_is']})\n"
        f"  {', '.join(ratios)}\n"
        f"  {verdict}: {result['target']}"
    )


def compare(names, without_slurm):
    report = {"user": getpass.getuser(), "cores": os.cpu_count(), "rows": {}}
    report["shell"] = pwd.getpwuid(os.getuid()).pw_shell
    absent = "--without-slurm was given" if without_slurm else real_slurm.why_unavailable()
    for name in names:
        with ExitStack() as running:
            torsion = running.enter_context(sides.running_torsion())
            slurm = [] if absent else [running.enter_context(slurm_side.running_slurm())]
            floor = running.enter_context(sides.running_floor())
            if not report["rows"]:
                report["containment"] = torsion.containment()
                report["slurm"] = slurm[0].version() if slurm else None
                print(heading(report, absent), flush=True)
            report["rows"][name] = judged(ROWS[name], ROWS[name].measure([torsion, *slurm, floor]))
        print(shown(name, report["rows"][name]), flush=True)
    return report


def heading(report, absent):
    slurm = f"{report['slurm']} has {slurm_side.SLOTS} slots and no cgroups, and syncs no job"
    cgroups = "on" if "cgroup" in report["containment"] else "OFF"
    return (
        f"As {report['user']}, whose login shell is {report['shell']}. Torsion has "
        f"{sides.SLOTS} slots, TLS and a sync of every write; "
        f"cgroups are {cgroups} ({report['containment']}).\n"
        + (f"SKIPPED Slurm: {absent}." if absent else f"{slurm} before it answers.")
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.peers", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"some of: {', '.join(ROWS)}")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures there")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw them there, as SVG")
    parser.add_argument("--without-slurm", action="store_true")
    given = parser.parse_args()
    if unknown := [name for name in given.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    began = time.monotonic()
    report = as_ordinary_user(compare, given.rows or list(ROWS), given.without_slurm)
    met = [row["met"] for row in report["rows"].values()]
    print(f"{met.count(True)} of {len(met)} targets met, in {time.monotonic() - began:.0f} s")
    if given.chart:
        given.chart.write_text(chart(report))
    if given.json:
        given.json.write_text(json.dumps(report, indent=2) + "\n")
