"""Gets the live server's configuration for the controller, from a head over SSH or from here."""

import getpass
import os

import msgspec

from torsion.admin.controller.inventory.loading import Loaded
from torsion.admin.controller.remote.inventory import target_of
from torsion.admin.controller.remote.running import run_on
from torsion.admin.head.drift.live import Live, ask_here
from torsion.admin.layout import Layout
from torsion.commands.framework.definition import Arguments
from torsion.model.errors import Failure

_PATIENCE_SECONDS = 90


def live_for(inventory: Loaded, arguments: Arguments) -> Live:
    if "--here" in arguments or "TORSION_SOCKET" in os.environ:
        return ask_here()
    password = getpass.getpass("sudo password: ") if "-K" in arguments else ""
    failures = []
    for head in inventory.site.servers:
        try:
            return _ask_head(head.name, inventory, password)
        except Failure as failure:
            failures.append(failure)
    raise failures[0]


def _ask_head(head: str, inventory: Loaded, password: str) -> Live:
    command = f'PATH="{Layout().commands}:$PATH"; exec torsion diff --facts'
    outcome = run_on(
        target_of(head, inventory.hostvars[head], password), command, _PATIENCE_SECONDS
    )
    if outcome.error:
        raise Failure(f"cannot ask {head}: {outcome.error}; {outcome.fix}")
    if outcome.status == 127:
        raise Failure(f"Torsion is not installed on {head}; run site.yml")
    try:
        # A login script may have printed something first.
        return msgspec.json.decode(outcome.stdout.strip().rpartition("\n")[2], type=Live)
    except msgspec.DecodeError as error:
        message = outcome.stderr.strip().rpartition("\n")[2] or str(error)
        raise Failure(f"on {head}: {message[:300]}") from None
