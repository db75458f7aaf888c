"""`torsion run`: runs one command on many hosts, and shows equal results once."""

import json
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torsion.admin.controller.remote import options
from torsion.admin.controller.remote.patterns import folded
from torsion.admin.controller.remote.running import HostResult, run_everywhere
from torsion.commands.framework.definition import Arguments
from torsion.model.cluster.hostnames import natural_order
from torsion.model.errors import Failure
from torsion.model.text import one_line


def run(arguments: Arguments) -> int:
    command, as_json = _command(arguments), "--json" in arguments
    timeout, forks = options.timeout_of(arguments), options.forks_of(arguments)
    targets = options.targets_of(options.fleet_of(arguments), arguments.operands[0])
    if "-b" not in arguments and "-K" not in arguments:
        targets = [t if t.become and t.become.always else replace(t, become=None) for t in targets]
    coming = run_everywhere(targets, lambda _: command, timeout, forks)
    outcomes: list[HostResult] = []
    try:
        outcomes.extend(options.with_progress(coming, len(targets)))
    except KeyboardInterrupt:
        _show(outcomes, as_json)
        options.abandon({target.name for target in targets} - {each.host for each in outcomes})
    _show(outcomes, as_json)
    return 0 if all(each.status == 0 for each in outcomes) else 1


def _command(arguments: Arguments) -> str:
    if arguments.after_dashes is not None and len(arguments.operands) != 1:
        raise Failure("give one word for the hosts before --, such as node1,node2", 2)
    words = arguments.after_dashes or arguments.operands[1:]
    return words[0] if len(words) == 1 else shlex.join(words)


def _show(outcomes: Sequence[HostResult], as_json: bool) -> None:
    outcomes = sorted(outcomes, key=lambda each: natural_order(each.host))
    if as_json:
        rows = {
            each.host: {
                "status": each.status,
                "stdout": each.stdout,
                "stderr": each.stderr,
                "trouble": each.error,
                "fix": each.fix,
            }
            for each in outcomes
        }
        print(json.dumps(rows, indent=2))
    else:
        sys.stdout.writelines(f"{line}\n" for line in _grouped(outcomes))


def _grouped(outcomes: Sequence[HostResult]) -> Iterator[str]:
    """Yields the most common result first, so that odd ones and failures stay on the screen."""
    groups: dict[HostResult, list[str]] = defaultdict(list)
    for outcome in outcomes:
        groups[replace(outcome, host="")].append(outcome.host)
    for result in sorted(groups, key=lambda each: (each.status != 0, -len(groups[each]))):
        hosts = groups[result]
        heading = f"== {folded(hosts)}" + f" ({len(hosts)} hosts)" * (len(hosts) > 1)
        if result.error:
            heading += f": {result.error}. Fix: {result.fix}"
        elif result.status:
            heading += f": exit status {result.status}"
        yield one_line(heading)
        for text in filter(None, (result.stdout, result.stderr)):
            for line in text.replace("\r\n", "\n").removesuffix("\n").split("\n"):
                yield "\t".join(map(one_line, line.split("\t")))
