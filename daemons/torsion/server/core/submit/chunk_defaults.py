"""Gives a job the default_chunk of its queue and of the server."""

from torsion.model.cluster.settings import Queue
from torsion.server.core.state import ServerState

# These say what a chunk has anyway, so a stock OpenPBS set-up adds nothing to its jobs.
_IMPLIED = (("ncpus", "1"), ("nchunk", "1"))


def chunk_defaults(state: ServerState, queue: Queue) -> dict[str, str]:
    """Returns them as one resource, which a job then carries like any other default."""
    defaults = state.settings.each("default_chunk") | queue.each("default_chunk")
    text = ":".join("=".join(each) for each in defaults.items() if each not in _IMPLIED)
    return {"default_chunk": text} if text else {}
