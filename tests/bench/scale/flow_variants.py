"""The flow of short jobs on a tenth of the nodes, and on a slow disk."""

from tests.bench.scale.flow import measure


def main():
    large, small = measure(5000), measure(500)
    print(f"ten times the nodes: {large / small:.2f} times the CPU for a job (target: 1.5)")
    measure(5000, sync_milliseconds=8)
