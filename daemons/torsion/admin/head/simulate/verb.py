"""`torsion simulate`: reads the records, runs the simulation, and prints its figures."""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from torsion.admin.head.simulate.site import SiteChanges, build_site
from torsion.admin.option_values import one_of
from torsion.admin.text_files import lines_of
from torsion.commands.framework.definition import Arguments
from torsion.formats.reasons import words
from torsion.formats.workloads import read_workload
from torsion.model.errors import Failure, Refused
from torsion.model.job.preemption import PreemptMode
from torsion.model.text import one_line
from torsion.model.units import format_duration, parse_count, parse_size
from torsion.model.workload import Workload
from torsion.sched.explain.pending_reasons import PendingExplainer
from torsion.sched.policy.cycle import run_cycle
from torsion.sched.simulator.metrics import (
    Metrics,
    at_load,
    exact_walltime,
    measure,
    rough_walltime,
)
from torsion.sched.simulator.simulation import Simulation, SimulationResult

_WALLTIMES = {"recorded": None, "exact": exact_walltime, "rough": rough_walltime}
_MOST_NODES = 100_000
_MOST_SLOTS = 65_536
_MOST_NOTES = 5


def run(arguments: Arguments) -> int:
    changes = SiteChanges(
        policy=arguments.read("--policy", Path),
        commands=arguments.values("-c"),
        nodes_file=arguments.read("--nodes-file", Path),
        nodes=arguments.read("--nodes", _count(_MOST_NODES)),
        add_nodes=arguments.read("--add-nodes", _count(_MOST_NODES)),
        np=arguments.read("--np", _count(_MOST_SLOTS)),
        memory=arguments.read("--memory", _quoting_value(parse_size)),
    )
    load = arguments.read("--load", _count(1000))
    walltimes = arguments.read("--walltimes", one_of(*_WALLTIMES)) or "recorded"
    try:
        workload = _read(list(map(Path, arguments.operands)))
        site = build_site(workload, changes)
    except Refused as refusal:  # Torque's error numbers would read as deaths by a signal
        raise Failure(refusal.detail or refusal.code.text) from None
    arrivals = sorted(workload.arrivals, key=lambda arrival: arrival.at)
    if adjust := _WALLTIMES[walltimes]:
        arrivals = list(map(adjust, arrivals))
    hosts = run_cycle(Simulation(site, ()).view, 0).view.nodes
    if not hosts.slots:
        raise Failure("no node is in service, so nothing can run; give some with --nodes and --np")
    if load:
        arrivals = at_load(arrivals, hosts.slots, load / 100)
    simulation = Simulation(site, arrivals)
    outcomes = list(_with_progress(simulation.run(), len(arrivals)))
    notes = (
        workload.notes + simulation.admission.refusals + _never_started(simulation, arrivals[-1].at)
    )
    for note, count in notes.most_common(_MOST_NOTES):
        print(one_line(f"{count} of the jobs {note}"), file=sys.stderr)
    if more := sum(count for _, count in notes.most_common()[_MOST_NOTES:]):
        print(f"{more} more were left out or never started, for other causes", file=sys.stderr)
    if not outcomes:
        raise Failure("no job could start")
    figures = measure(outcomes, hosts.slots)
    preempted, lost_hours = simulation.preempted, simulation.lost_slot_seconds / 3600
    if "--json" in arguments:
        never = len(arrivals) - figures.jobs - preempted[PreemptMode.CANCEL]
        losses = (
            {"preempted": preempted, "lost_slot_hours": lost_hours}
            if simulation.view.victims.rules
            else {}
        )
        counts = {"nodes": len(hosts.in_service), "slots": hosts.slots}
        print(json.dumps(counts | figures._asdict() | {"never_started": never} | losses))
    else:
        print(_table(figures, len(hosts.in_service), hosts.slots, len(arrivals)))
        if simulation.view.victims.rules:
            rows = {f"Preempted: {mode}": str(preempted[mode]) for mode in PreemptMode}
            print(_aligned(rows | {"Slot-hours lost": f"{lost_hours:.1f}"}))
    return 0


def _table(figures: Metrics, nodes: int, slots: int, jobs: int) -> str:
    rows = {
        "Jobs run": f"{figures.jobs} of {jobs}",
        "Nodes": nodes,
        "Slots": slots,
        "Utilisation": f"{figures.utilisation:.1%}",
        "Mean wait": format_duration(figures.mean_wait),
        "Median wait": format_duration(figures.median_wait),
        "95th percentile wait": format_duration(figures.p95_wait),
        "Longest wait": format_duration(figures.longest_wait),
        "Mean bounded slowdown": f"{figures.mean_bounded_slowdown:.2f}",
    }
    return _aligned(rows)


def _aligned(rows: Mapping[str, object]) -> str:
    return "\n".join(f"{name:22}{value:>16}" for name, value in rows.items())


def _never_started(simulation: Simulation, now: float) -> Counter[str]:
    waits, causes = PendingExplainer(run_cycle(simulation.view, now)), Counter[str]()
    for group in simulation.view.job_queue.groups.values():
        cause = f"queue {group.shape.queue} is stopped, or routes"
        if group.active:
            cause = words(waits.reason(group)).cause.removeprefix("Not Running: ")
        causes[f"never started: {cause}"] += len(group.order_keys)
    return causes


def _read(paths: list[Path]) -> Workload:
    files = chain(*(sorted(each.glob("[0-9]*")) if each.is_dir() else [each] for each in paths))
    workload = read_workload([(str(path), lines_of(path)) for path in files])
    if not workload.arrivals:
        causes = "".join(f"; {n} {note}" for note, n in workload.notes.most_common(_MOST_NOTES))
        raise Failure(f"there is no finished job in {', '.join(map(str, paths))}{causes}")
    return workload


def _with_progress(outcomes: Iterator[SimulationResult], total: int) -> Iterator[SimulationResult]:
    """Shows progress: on a terminal as one changing line, elsewhere every few seconds."""
    terminal = sys.stderr.isatty()
    pause = 0.2 if terminal else 5.0
    due = time.monotonic() + pause
    for done, outcome in enumerate(outcomes, 1):
        if time.monotonic() > due:
            text = f"simulating: {done} of {total} jobs started ({done / total:.0%})"
            print(text, end="\r" if terminal else "\n", file=sys.stderr, flush=True)
            due = time.monotonic() + pause
        yield outcome
    if terminal:
        print("\x1b[K", end="", file=sys.stderr, flush=True)


def _count(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if (number := parse_count(text.removesuffix("%"), least=1)) > most:
            raise ValueError(f"the most is {most}")
        return number

    return _quoting_value(parse)


def _quoting_value(parse: Callable[[str], int]) -> Callable[[str], int]:
    def checked(text: str) -> int:
        try:
            return parse(text)
        except ValueError as error:
            raise ValueError(one_line(f"'{text}': {error}")) from None

    return checked
