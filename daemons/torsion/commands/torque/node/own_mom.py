"""What momctl runs as root, to reach this host's pbs_mom without the server.

It sends its input to the socket that its argument names, and prints the answer.
"""

import socket
import sys

from torsion.runtime.sockets import short_address

_PATIENCE_SECONDS = 10


def main(path: str) -> int:
    with socket.socket(socket.AF_UNIX) as mom:
        mom.settimeout(_PATIENCE_SECONDS)
        try:
            with short_address(path) as address:
                mom.connect(address)
            mom.sendall(sys.stdin.buffer.read())
            mom.shutdown(socket.SHUT_WR)
            with mom.makefile("rb") as answer:
                sys.stdout.buffer.write(answer.read())
        except OSError as error:
            print(f"{path}: {error.strerror or 'no answer'}", end="")
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
