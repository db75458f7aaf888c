"""Words for the parts of a request that both refusals and waiting reasons name."""

from torsion.model.errors import listed
from torsion.model.resources.request import ALL_MEMORY, Arrangement, Chunk, ResourceRequest
from torsion.model.resources.site import SiteResources
from torsion.model.units import format_size


def amounts_in_words(site: SiteResources, chunk: Chunk) -> list[str]:
    return [f"{site.shown(name, amount)} of {name}" for name, amount in chunk.counted]


def hosts_in_words(request: ResourceRequest) -> str:
    """A clause such as `, on 2 to 4 nodes, all in one switch`, or an empty string."""
    if not (hosts := request.hosts):
        return ""
    clauses = []
    if request.arrangement is Arrangement.FREE and hosts.most:
        span = f"{hosts.least} to " * (hosts.least < hosts.most)
        clauses.append(f"on {span}{hosts.most} node{'s' * (hosts.most > 1)}")
    if hosts.most_pieces:
        clauses.append(f"at most {hosts.most_pieces} on a node")
    if hosts.gpus:
        clauses.append(f"{hosts.gpus} GPU{'s' * (hosts.gpus > 1)} on each node")
    if hosts.memory:
        amount = "all the" if hosts.memory == ALL_MEMORY else f"{format_size(hosts.memory)} of"
        clauses.append(f"{amount} memory on each node")
    if hosts.required:
        clauses.append(f"including {listed(hosts.required, 5)}")
    if hosts.group:
        clauses.append(f"all in one {hosts.group}")
    return "".join(f", {clause}" for clause in clauses)
