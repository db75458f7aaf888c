"""The program that clusrun hands over to. It prints each node's output, and a summary."""

import signal
import sys
from pathlib import Path

from torsion.commands.framework.session import Session
from torsion.commands.hpc.standalone import INTERRUPTED, print_error, run_program, subtasks
from torsion.commands.torque.node.polling import poll
from torsion.formats.hpc.layouts import printable_output
from torsion.formats.reasons import sentence
from torsion.model.errors import listed
from torsion.model.job.ids import JobRef
from torsion.protocol.client.replies import Done
from torsion.protocol.client.task_requests import Cancel, ListSubtasks, ViewJob
from torsion.protocol.client.task_views import JobWithTasks, Phase, SubtaskView

_NAME = "clusrun"
_RULE = "-" * 26
_LONGEST_PAUSE_SECONDS = 0.5


def _node(run: SubtaskView) -> str:
    return run.nodes[0] if run.nodes else run.name


def _print(run: SubtaskView, directory: str, interleaved: bool) -> None:
    node, notes = _node(run), []
    if run.printed > len(run.output):
        notes.append(f"only the last {len(run.output):,} of {run.printed:,} bytes were kept")
    # The heading says all that there is to say of a command that ended by itself.
    if run.reason and (run.exit_code is None or not 0 <= run.exit_code <= 255):
        notes.append(sentence(run.reason))
    if directory:
        Path(directory, f"{node}.txt").write_bytes(run.output)
    lines = [] if directory else printable_output(run.output).splitlines()
    lines += (f"({note})" for note in notes)
    code = -1 if run.exit_code is None else run.exit_code
    if interleaved:
        lines = [f"{node}: {line}" for line in lines + [f"(returns {code})"] * bool(code)]
    else:
        lines.insert(0, f"{_RULE} {node} returns {code} {_RULE}")
    print("".join(f"{line}\n" for line in lines), end="", flush=True)


def _follow(session: Session, job: JobRef, directory: str, modes: list[str]) -> int:
    printed: dict[int, SubtaskView] = {}
    ended = 0
    for _ in poll(_LONGEST_PAUSE_SECONDS):
        counts = session.ask(ViewJob(job), JobWithTasks).job.counts
        if counts.ended == ended:
            continue
        ended = counts.ended
        for run in subtasks(session, ListSubtasks(job)):
            if not run.phase.ended and "sorted" in modes:
                break
            if run.phase.ended and run.sub not in printed:
                printed[run.sub] = run
                query = ListSubtasks(job, run.task, run.sub, output=True)
                whole = next(subtasks(session, query)) if run.printed else run
                _print(whole, directory, "interleaved" in modes)
        if len(printed) == counts.total:
            break
    failed = [_node(run) for _, run in sorted(printed.items()) if run.phase is not Phase.FINISHED]
    print(f"\n{_RULE} Summary {_RULE}\n{len(printed) - len(failed)} Nodes succeeded")
    print(f"{len(failed)} Nodes failed" + (f": {listed(failed, len(failed))}" if failed else ""))
    return int(bool(failed))


def _follow_or_cancel(session: Session) -> int:
    job = JobRef(int(sys.argv[1]))
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        return _follow(session, job, sys.argv[2], sys.argv[3:])
    except KeyboardInterrupt:
        session.ask(Cancel(job, message="clusrun was interrupted"), Done)
        print_error(_NAME, f"stopped on every node; job output {job.number} has what they printed")
        return INTERRUPTED


if __name__ == "__main__":
    sys.exit(run_program(_NAME, _follow_or_cancel))
