"""The entry point of pbs_mom."""

from torsion.mom.daemon import Mom
from torsion.runtime.daemon import MOM
from torsion.runtime.logs import Log
from torsion.runtime.settings import Settings


async def serve(settings: Settings, log: Log) -> None:
    await Mom(settings, log).serve()


def main() -> None:
    MOM.run(serve)


if __name__ == "__main__":
    main()
