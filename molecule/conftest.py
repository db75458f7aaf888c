"""Keeps a few lines on each failure for `make` to print last, after the hosts' teardown."""

from pathlib import Path

FAILURES = Path(__file__).with_name("failures.txt")


def pytest_exception_interact(node, call):
    frames = [frame for frame in call.excinfo.traceback if frame.path == node.path]
    where = "".join(f"  line {each.lineno + 1}: {str(each.statement).strip()}\n" for each in frames)
    error = " ".join(call.excinfo.exconly().split())
    with FAILURES.open("a") as file:
        file.write(f"FAILED {node.nodeid}\n{where}  {error[:900]}\n")
