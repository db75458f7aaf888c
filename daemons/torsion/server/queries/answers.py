"""Answers a query, by the handler that the table in `routes` gives for it."""

from torsion.bus.store.history import HistoryStore
from torsion.model.errors import Refused
from torsion.protocol.client.replies import Result
from torsion.protocol.client.requests import Request
from torsion.server import router
from torsion.server.core import access
from torsion.server.core.access import PrefetchedHistory
from torsion.server.core.earlier_rows import upgraded_jobs
from torsion.server.core.state import ServerState
from torsion.server.routes import ROUTES, RouteKind


async def answer_query(
    state: ServerState, history: HistoryStore, host: str, request: Request
) -> Result:
    query, route = request.body, ROUTES[type(request.body)]
    jobs = upgraded_jobs(await history.jobs(router.jobs_to_prefetch(state, query)))
    result: Result
    try:
        requestor = access.sender_of(state, request, host, PrefetchedHistory(jobs))
        if route.kind is RouteKind.HISTORY_QUERY:
            result = await route.handler(state, history, requestor, query)
        else:
            result = route.handler(state, requestor, query)
    except Refused as refusal:
        result = router.refusal_of(state, query, refusal)
    return result
