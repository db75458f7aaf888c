"""Writes the commands with their man pages and completions, for `make venv` and `local up`."""

import argparse
import os
import sys
from pathlib import Path

from torsion.admin.definitions import TORSION
from torsion.commands import relay
from torsion.commands.install import install, install_manual


def install_all(bin_directory: Path, share: Path, socket: str = relay.DEFAULT_SOCKET) -> list[Path]:
    """Returns the files that it had to write. pip, or a package, makes `torsion` itself."""
    return [*install(bin_directory, share, socket), *install_manual(TORSION, share)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, metavar="DIR")
    parser.add_argument("--share", type=Path, required=True, metavar="DIR")
    parser.add_argument("--socket", default=relay.DEFAULT_SOCKET, metavar="PATH")
    arguments = parser.parse_args()
    os.umask(0o022)
    try:
        for path in install_all(arguments.bin, arguments.share, os.path.abspath(arguments.socket)):
            print(f"wrote {path}")
    except OSError as error:
        sys.exit(f"cannot write {error.filename}: {error.strerror}")


if __name__ == "__main__":
    main()
