"""`torsion VERB`: the operator's command."""

import argparse
import importlib
import os
import signal
import sys

from torsion import __version__
from torsion.commands.framework.call import Failure
from torsion.model.errors import Refused, did_you_mean
from torsion.model.text import one_line

# Each module has `add_arguments(parser)` and `run(arguments) -> int`. Only the chosen one is
# imported: a cluster's hosts lack the libraries that some of them need.
VERBS = {
    "capture": (
        "torsion.admin.controller.drift.capture",
        "write what qmgr changed back into the inventory",
    ),
    "diff": ("torsion.admin.controller.drift.diff", "compare the inventory with the live server"),
    "doctor": (
        "torsion.admin.host.doctor",
        "check every link of the cluster, and say how to mend it",
    ),
    "import": (
        "torsion.admin.controller.importing",
        "make the inventory from a Torque site's own files",
    ),
    "init": (
        "torsion.admin.controller.init",
        "write a site folder, from which Ansible installs a cluster",
    ),
    "local": (
        "torsion.admin.controller.local.verb",
        "run a cluster on this machine, without root or systemd",
    ),
    "node": ("torsion.admin.controller.editing.node", "add a node to the inventory, or remove one"),
    "packages": ("torsion.admin.controller.packages", "build the self-extracting packages"),
    "queue": (
        "torsion.admin.controller.editing.queue",
        "add a queue to the inventory, or remove one",
    ),
    "report": ("torsion.admin.host.report", "sum up usage, waits and efficiency over a period"),
    "rollout": ("torsion.admin.controller.rollout", "install the packages on many hosts at once"),
    "run": ("torsion.admin.controller.run", "run a command on many hosts, and group equal output"),
    "simulate": ("torsion.admin.host.simulate", "replay a workload through the scheduler"),
    "test": (
        "torsion.admin.host.smoke_test",
        "run a short job on each node, and say where it fails",
    ),
    "token": ("torsion.admin.user.token", "make, list and revoke tokens for the REST API"),
    "web": ("torsion.admin.user.web_login", "print a link that signs you in to the Job Manager"),
    "why": ("torsion.admin.user.why", "say why a job waits, or how it ended"),
}


def main() -> None:
    verb = sys.argv[1] if len(sys.argv) > 1 else "--help"
    try:
        arguments = _parser(verb).parse_args(sys.argv[1:] or [verb])
        status = arguments.run(arguments)
        sys.stdout.flush()
    except Failure as failure:
        status = _complain(verb, str(failure), failure.status)
    except Refused as refusal:
        status = _complain(verb, refusal.detail or refusal.code.text, refusal.code.exit_status)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        status = _complain(verb, f"{where}{error.strerror or error}", 1)
    except ModuleNotFoundError as error:
        advice = "run it on the machine that has the inventory, where pip installed torsion"
        status = _complain(verb, f"this needs {error.name}, which is not here; {advice}", 1)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    sys.exit(status)


def _parser(verb: str) -> argparse.ArgumentParser:
    if verb not in VERBS and not verb.startswith("-"):
        advice = did_you_mean(verb, VERBS) or f"; choose one of {', '.join(VERBS)}"
        raise Failure(f"there is no such verb{advice}", 2)
    parser = argparse.ArgumentParser(prog="torsion", description="Sets up and runs a cluster.")
    parser.add_argument("--version", action="version", version=f"torsion {__version__}")
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    for name, (module_name, summary) in VERBS.items():
        options = verbs.add_parser(name, help=summary, description=summary)
        if name == verb:
            module = importlib.import_module(module_name)
            module.add_arguments(options)
            options.set_defaults(run=module.run)
    return parser


def _complain(verb: str, message: str, status: int) -> int:
    print(one_line(f"torsion {verb}: {message}"), file=sys.stderr)
    return status


if __name__ == "__main__":
    main()
