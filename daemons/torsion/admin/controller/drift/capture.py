"""`torsion capture`: writes what qmgr changed into the inventory."""

from torsion.admin.controller.drift.ask_server import live_for
from torsion.admin.controller.editing import draft
from torsion.admin.controller.editing.changes import apply_changes
from torsion.admin.controller.editing.draft import InventoryEdit
from torsion.admin.head.drift import differences
from torsion.admin.head.drift.diff import line_for
from torsion.admin.head.drift.differences import Cause, Difference
from torsion.commands.framework.definition import Arguments
from torsion.formats.torque.qmgr_language import ATTRIBUTES
from torsion.model.cluster.attributes import split_list
from torsion.model.errors import Failure
from torsion.model.text import one_line
from torsion.protocol.client.requests import QmgrObject


def run(arguments: Arguments) -> int:
    with draft.opened(arguments.values("-i")) as edit:
        server = live_for(edit.inventory, arguments)
        if server.edits is None:
            raise Failure("only an operator may see what was changed; run this as one, or as root")
        actual, taken = server.configuration(), []
        for each in differences.differences(edit.before, server, arguments.operands):
            if reason := _why_not(edit, each):
                print(f"Left: {line_for(each)}\n      {one_line(reason)}")
            else:
                taken.append(each)
        if not taken:
            print("Nothing to capture.")
            return 0
        apply_changes(edit, [(each.key, each.attribute) for each in taken], actual)
        edit.finish("-n" in arguments)
    return 0


def _why_not(edit: InventoryEdit, difference: Difference) -> str:
    (target, name), attribute = difference.key, difference.attribute
    site = edit.inventory.site
    if difference.cause is Cause.PENDING:
        return "the inventory is the newer; site.yml applies it"
    if attribute in ("default_queue", "queue_type") and not difference.live:
        return f"an inventory always has a {attribute}; site.yml sets it again"
    described = ATTRIBUTES[target].get(attribute.partition(".")[0])
    if described and described.refuses(difference.live or ""):
        return f"it is not supported, so unset it with qmgr; {described.instead}"
    if attribute == "host_aliases":
        implied = {f"{host.name}:{alias}" for host in site.hosts for alias in host.aliases}
        if not implied <= set(split_list(difference.live or "")):
            return "the missing ones come from the hosts' names, pbs_domain and pbs_aliases"
    is_new = target is QmgrObject.NODE and not attribute and difference.live
    if is_new and all(host.name != name for host in site.hosts):
        return f"Ansible must know how to reach it: torsion node add {name} --address IP"
    return ""
