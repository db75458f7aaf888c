"""`torsion queue add` and `torsion queue remove`."""

import re

from torsion.admin.controller.editing import draft, settings
from torsion.admin.controller.editing.draft import InventoryEdit
from torsion.admin.controller.inventory.attributes import QUEUE_NAME, QUEUE_NAME_ADVICE
from torsion.admin.head.drift.configuration import SERVER, Values, configuration_of
from torsion.commands.framework.definition import Arguments
from torsion.model.cluster.attributes import split_list
from torsion.model.errors import Failure, did_you_mean, listed
from torsion.protocol.client.requests import Assignment, QmgrCommand, QmgrObject

_NEXT_STEP = "Next: ansible-playbook torsion.cluster.reconfigure"


def add(arguments: Arguments) -> int:
    name, *attributes = arguments.operands
    with draft.opened(arguments.values("-i")) as edit:
        _add(edit, name, _values(attributes), "--default" in arguments)
        edit.finish("-n" in arguments, _NEXT_STEP)
    return 0


def remove(arguments: Arguments) -> int:
    with draft.opened(arguments.values("-i")) as edit:
        _remove(edit, arguments.operands[0], arguments.value("--default"))
        edit.finish("-n" in arguments, _NEXT_STEP)
    return 0


def _add(edit: InventoryEdit, name: str, values: Values, is_default: bool) -> None:
    if not re.fullmatch(QUEUE_NAME, name):
        raise Failure(f"{name!a}: {QUEUE_NAME_ADVICE}", 2)
    if name in edit.inventory.site.queues:
        raise Failure(f"there is a queue {name} already; to change it, edit the inventory")
    settings.add_queue(edit, name, values)
    if is_default:
        settings.set_attribute(edit, SERVER, "default_queue", name)


def _remove(edit: InventoryEdit, name: str, default: str | None) -> None:
    queues = edit.inventory.site.queues
    for each in filter(None, (name, default)):
        if each not in queues:
            advice = did_you_mean(each, queues) or f"; it has {listed(queues)}"
            raise Failure(f"the inventory has no queue {each}{advice}")
    if (default or edit.before[SERVER].get("default_queue")) == name:
        advice = "name another with --default" if len(queues) > 1 else "add another first"
        raise Failure(f"{name} is the default queue; {advice}")
    for other, values in queues.items():
        if name in split_list(values.get("route_destinations", "")):
            raise Failure(f"{other} routes to {name}; first take it out of route_destinations")
    if default:
        settings.set_attribute(edit, SERVER, "default_queue", default)
    settings.remove_object(edit, (QmgrObject.QUEUE, name))


def _values(words: list[str]) -> Values:
    assignments = []
    for word in words:
        if not (match := re.fullmatch(r"\s*([^=]+?)\s*(\+?=)\s*(\S.*?)\s*", word)):
            raise Failure(f"{word!a} is not ATTRIBUTE=VALUE; leave no blank around the =", 2)
        assignments.append(Assignment(*match.groups()))
    queue = QmgrCommand("create", QmgrObject.QUEUE, ("",), tuple(assignments), "the command line")
    return configuration_of([queue])[QmgrObject.QUEUE, ""]
