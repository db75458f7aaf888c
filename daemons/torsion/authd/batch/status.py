"""The requests that list jobs, queues, nodes or the server."""

import asyncio
from collections.abc import AsyncIterator

from msgspec.structs import replace

from torsion.authd.batch.call import BatchCall, job_named
from torsion.commands.framework.call import ServerRefused
from torsion.commands.torque.cluster.paging import job_pages, node_pages
from torsion.commands.torque.cluster.server_info import describe, queue_named
from torsion.formats.dis import batch_replies, codec
from torsion.formats.dis.batch_replies import ReplyKind, StatusWriter
from torsion.formats.dis.batch_requests import BatchObject, BatchRequest, Kind
from torsion.formats.dis.job_attributes import without_loopback
from torsion.formats.dis.selection import filter_of
from torsion.formats.torque.listings.jobs import ListingOptions, job_attributes
from torsion.formats.torque.listings.nodes import node_attributes
from torsion.formats.torque.listings.queues import queue_attributes, server_attributes
from torsion.model.errors import Code, Refused
from torsion.protocol.client.replies import JobListing
from torsion.protocol.client.requests import JobFilter, ListJobs

_ENTRIES_AT_ONCE = 25  # Other users share this event loop.
_PRIVATE = ("Variable_List", "submit_args", "job_arguments")


async def answer(call: BatchCall, request: BatchRequest) -> list[bytes]:
    """A reply begins with the number of its entries, so all of them are gathered first."""
    entries, size = [], 0
    async for entry in _LISTERS[request.kind](call, request):
        entries.append(entry)
        size += len(entry)
        if len(entries) % _ENTRIES_AT_ONCE == 0:
            call.hold("reply", size)
            await asyncio.sleep(0)
    call.hold("reply", size)
    choice = ReplyKind.SELECTION if request.kind == Kind.SELECT else ReplyKind.STATUS
    return batch_replies.listing(choice, entries)


async def locate(call: BatchCall, request: BatchRequest) -> bytes:
    page = await call.ask(ListJobs((job_named(request.subject),)), JobListing)
    _raise_refusal(page)
    return batch_replies.named(ReplyKind.LOCATION, page.server)


def _raise_refusal(page: JobListing) -> None:
    if page.refusals:
        raise ServerRefused(page.refusals[0])


def _query(request: BatchRequest) -> ListJobs:
    query = ListJobs(members="summarize_arrays" not in request.extension)
    if request.subject[:1].isdigit():
        query = replace(query, jobs=(job_named(request.subject),))
    elif request.subject:
        query = replace(query, where=JobFilter(queue=without_loopback(request.subject)))
    else:
        query = replace(query, where=filter_of(request.attributes))
    only_execution = "exec_queue_only" in request.extension
    return replace(query, where=replace(query.where, execution_only=only_execution))


async def _jobs(call: BatchCall, request: BatchRequest) -> AsyncIterator[bytes]:
    writer = StatusWriter(BatchObject.JOB, request.wanted)
    options = ListingOptions(call.zone, epochs=True)
    is_condensed = request.extension.endswith("C")  # as qstat asks for its tables
    variables = not is_condensed and any(map(writer.wants, _PRIVATE))
    async for page in job_pages(call, replace(_query(request), variables=variables)):
        _raise_refusal(page)
        for row in page.rows:
            yield writer.entry(row.id, job_attributes(row, page, options))


async def _ids(call: BatchCall, request: BatchRequest) -> AsyncIterator[bytes]:
    async for page in job_pages(call, replace(_query(request), brief=True)):
        for line in page.lines:
            yield codec.text(line.id)


async def _queues(call: BatchCall, request: BatchRequest) -> AsyncIterator[bytes]:
    writer, server = StatusWriter(BatchObject.QUEUE, request.wanted), await describe(call)
    name = request.subject.partition("@")[0]
    for queue in [queue_named(server, name)] if name else server.queues:
        yield writer.entry(queue.name, queue_attributes(server, queue))


async def _server(call: BatchCall, request: BatchRequest) -> AsyncIterator[bytes]:
    writer, server = StatusWriter(BatchObject.SERVER, request.wanted), await describe(call)
    yield writer.entry(server.server, server_attributes(server))


async def _nodes(call: BatchCall, request: BatchRequest) -> AsyncIterator[bytes]:
    """`:ib` stands for the nodes that have that property, and `:ALL` for every node."""
    writer, zone = StatusWriter(BatchObject.NODE, request.wanted), call.zone
    name, _, label = request.subject.partition("@")[0].partition(":")
    label, found = "" if label == "ALL" else label, False
    async for page in node_pages(call, [name] if name else []):
        for row in page.rows:
            if not label or row.node.has(label):
                found = True
                yield writer.entry(row.node.name, node_attributes(row, zone))
    if label and not found:
        raise Refused(Code.UNKNOWN_NODE, f"no node has the property {label[:60]!a}")


_LISTERS = {
    Kind.JOB_STATUS.value: _jobs,
    Kind.SELECT_STATUS.value: _jobs,
    Kind.SELECT_ATTRIBUTES.value: _jobs,
    Kind.SELECT.value: _ids,
    Kind.QUEUE_STATUS.value: _queues,
    Kind.SERVER_STATUS.value: _server,
    Kind.NODE_STATUS.value: _nodes,
}
KINDS = tuple(_LISTERS)
