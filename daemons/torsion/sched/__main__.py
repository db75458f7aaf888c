"""The entry point of pbs_sched."""

from torsion.runtime.daemon import SCHEDULER
from torsion.sched.daemon import serve


def main() -> None:
    SCHEDULER.run(serve)


if __name__ == "__main__":
    main()
