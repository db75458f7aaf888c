"""Remembers the results of checks that depend only on a request and on the site's configuration.

Most jobs ask for just what an earlier one did. A refusal is never remembered.
"""

from typing import Any
from weakref import WeakKeyDictionary

from torsion.model.cluster.queue_nodes import QueueNodes
from torsion.model.sharing.policy import SharingPolicy
from torsion.server.core.state import ServerState

_MOST_RESULTS = 4096

# The server replaces its QueueNodes when a node changes, and its policy when anything else does.
_found = WeakKeyDictionary[QueueNodes, tuple[SharingPolicy, dict[object, Any]]]()


def results(state: ServerState) -> dict[object, Any]:
    """Returns those that were found with the present settings, queues and nodes."""
    found = _found.get(state.queue_nodes)
    if not found or found[0] is not state.sharing or len(found[1]) > _MOST_RESULTS:
        found = _found[state.queue_nodes] = state.sharing, {}
    return found[1]
