"""The `lab` command."""

import argparse
import os
import sys
from pathlib import Path

from testhosts import lab, power, ssh
from testhosts.host import Host, parse_host
from testhosts.machine import LabError

_CHECKOUT = str(Path(__file__).resolve().parents[3])
_HOST_VERBS = {
    "power-cut": (lab.power_cut, "kill a host and keep its files"),
    "power-on": (lab.power_on, "boot a host that is off"),
    "freeze": (lab.freeze, "stop all of a host's processes"),
    "thaw": (lab.thaw, "let a frozen host go on"),
    "partition": (lab.partition, "cut a host from the other hosts"),
    "heal": (lab.heal, "end a host's partition"),
    "replace": (lab.replace, "put a bare host in its place"),
}


def main() -> None:
    arguments = _parser().parse_args()
    if os.geteuid() != 0:
        sys.exit("lab: the test hosts need root: run this with sudo")
    os.umask(0o022)
    try:
        _dispatch(arguments)
    except LabError as error:
        sys.exit(f"lab: {error}")
    except KeyboardInterrupt:
        sys.exit("lab: interrupted: run it again, or clean up with `lab destroy`")


def _dispatch(arguments: argparse.Namespace) -> None:
    match arguments.verb:
        case "up":
            suites = dict(map(parse_host, arguments.hosts))
            lab.up(suites, arguments.owner, arguments.own_volumes, arguments.own_kernels)
        case "ssh":
            power.require(Host(arguments.host))
            os.execv(ssh.WRAPPER, [ssh.WRAPPER, arguments.host, *arguments.command])
        case "destroy":
            lab.destroy(arguments.owner)
        case verb:
            act, _ = _HOST_VERBS[verb]
            act(Host(arguments.host))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lab", description="Torsion's test hosts")
    verbs = parser.add_subparsers(dest="verb", required=True)

    up = verbs.add_parser("up", help="create and boot hosts, and wait until they are ready")
    up.add_argument("hosts", nargs="+", metavar="HOST[:SUITE]")
    up.add_argument("--owner", default=_CHECKOUT, help="whose they are (default: this checkout)")
    kinds = up.add_mutually_exclusive_group()
    kinds.add_argument(
        "--own-kernels",
        action="store_true",
        help="boot new hosts on User-Mode Linux, which has NFS, autofs and cgroup v2",
    )
    kinds.add_argument(
        "--own-volumes",
        action="store_true",
        help="give new hosts disks that can be filled, and lose unsynced writes in a power cut",
    )

    login = verbs.add_parser("ssh", help="log in to a host, or run a command there")
    login.add_argument("host")
    login.add_argument("command", nargs=argparse.REMAINDER)

    for verb, (_, effect) in _HOST_VERBS.items():
        verbs.add_parser(verb, help=effect).add_argument("host")

    destroy = verbs.add_parser("destroy", help="remove all hosts and their files")
    destroy.add_argument("--owner", help="refuse if they are someone else's")
    return parser
