"""The routes that read a run's output. A node opens the files, with the caller's own account."""

import codecs
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from torsion.client.output import Match, MatchPage, Output, StreamName
from torsion.commands.framework.call import cause
from torsion.model.errors import Code, Refused
from torsion.model.job.ids import JobRef
from torsion.protocol.client.file_queries import (
    MAX_FIND_CHARACTERS,
    MAX_READ_BYTES,
    OutputPiece,
    ReadOutput,
)
from torsion.protocol.client.node_queries import PEEK_BYTES, Peek, Peeked
from torsion.protocol.client.requests import AskRun
from torsion.protocol.client.task_requests import ViewJob
from torsion.protocol.client.task_views import JobWithTasks, Phase, SubtaskView
from torsion.web.api.routes.parameters import SUBTASK, JobId, SubtaskId, TaskId
from torsion.web.api.routes.tasks import find_subtask
from torsion.web.api.server_client import ServerClient
from torsion.web.api.to_responses import moment, output_text
from torsion.web.auth import Context, UserClient

_CLOCK_SLACK_SECONDS = 120  # A file server's clock may differ from the head's.
_BYTES = "application/octet-stream"
_DOWNLOAD: dict[int | str, dict[str, Any]] = {200: {"content": {_BYTES: {}}}}
router = APIRouter(tags=["output"])


@router.get(SUBTASK + "/output")
def get_output(
    server: UserClient,
    job: JobId,
    task: TaskId,
    sub: SubtaskId,
    stream: StreamName = "stdout",
    offset: Annotated[
        int, Query(ge=-PEEK_BYTES, le=2**53, description="In bytes; from the end if negative.")
    ] = -PEEK_BYTES,
) -> Output:
    """Returns up to 64 KB of one stream: as it is written, from its file, or as it was kept."""
    run = find_subtask(server, job, task, sub)
    detail, output = server.ask(ViewJob(JobRef(job)), JobWithTasks), None
    if not detail.controllable:
        return _nothing(f"only {detail.job.owner} and the operators can read it")
    # A run's supervisor is quicker than a reader, but it opens the file as the job's owner.
    if run.phase is Phase.RUNNING and (not _path(run, stream) or detail.job.owner == server.user):
        try:
            question = AskRun(JobRef(job, run.member), Peek(_letter(stream), offset))
            output = _live(server.ask(question, Peeked))
        except Refused as refusal:
            if refusal.code is not Code.BAD_STATE:
                raise
            run = find_subtask(server, job, task, sub)  # It is just starting, or has just ended.
    output = output or _stored(server, run, stream, offset)
    return replace(output, has_file=bool(_path(run, stream)), joined=run.stdout == run.stderr)


def _letter(stream: StreamName) -> Literal["o", "e"]:
    return "o" if stream == "stdout" else "e"


def _path(run: SubtaskView, stream: StreamName) -> str:
    return run.stdout if stream == "stdout" else run.stderr


def _question(
    run: SubtaskView, stream: StreamName, offset: int, length: int, find: str = ""
) -> ReadOutput:
    node = run.nodes[0] if run.nodes else ""
    return ReadOutput(JobRef(run.job, run.member), _letter(stream), offset, length, find, node)


def _whole_characters(data: bytes, start: int, final: bool) -> tuple[str, int, int]:
    """Returns the text, and where it begins and ends. A character that is cut is left out."""
    cut = 0
    while start and cut < min(3, len(data)) and data[cut] & 0xC0 == 0x80:
        cut += 1
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(data[cut:], final)
    return text, start + cut, start + len(data) - len(decoder.getstate()[0])


def _live(peeked: Peeked) -> Output:
    text, start, end = _whole_characters(peeked.data, peeked.offset - len(peeked.data), False)
    note = f"{start:,} bytes come before this" if start > 0 else ""
    return Output(source="live", text=text, offset=start, next_offset=end, note=note)


def _stored(server: ServerClient, run: SubtaskView, stream: StreamName, offset: int) -> Output:
    running = run.phase is Phase.RUNNING
    if not run.attempt or (running and not _path(run, stream)):
        return _nothing("it has not run" if run.phase.ended else "it has not started")
    if not _path(run, stream):
        cut = f"{len(run.output):,} of the {run.printed:,} bytes printed are kept"
        note = cut if run.printed > len(run.output) else ""
        text = output_text(run.output)
        return Output(source="kept" if text else "none", text=text, next_offset=None, note=note)
    try:
        piece = server.ask(_question(run, stream, offset, PEEK_BYTES), OutputPiece)
    except Refused as refusal:
        if refusal.code is Code.BAD_TOKEN:
            raise
        return _nothing(f"{stream} went to {_path(run, stream)}, but {cause(refusal)}")
    finished = not running and piece.end >= piece.size
    text, start, end = _whole_characters(piece.data, piece.start, finished)
    changed = 0 < run.ended_at < piece.modified_at - _CLOCK_SLACK_SECONDS
    return Output(
        source="live" if running else "file",
        text=text,
        offset=start,
        next_offset=None if finished else end,
        note="the file was changed after this run ended, perhaps by another job" * changed,
        size=piece.size,
        path=output_text(piece.path),
        modified_at=moment(min(max(piece.modified_at, 0), 2**35)),
    )


def _nothing(note: str) -> Output:
    return Output(source="none", text="", next_offset=None, note=note)


@router.get(SUBTASK + "/output/matches")
def search_output(
    server: UserClient,
    job: JobId,
    task: TaskId,
    sub: SubtaskId,
    text: Annotated[
        str,
        Query(
            min_length=1,
            max_length=MAX_FIND_CHARACTERS,
            description="Plain text. The letters A to Z match in either case.",
        ),
    ],
    stream: StreamName = "stdout",
    cursor: Annotated[str, Query(pattern=r"^[0-9]{1,15}\.[0-9]{1,15}$")] = "0.1",
) -> MatchPage:
    """Lists the lines of a stream's file that have the text."""
    offset, line = map(int, cursor.split("."))
    question = _question(find_subtask(server, job, task, sub), stream, offset, 0, text)
    piece = server.ask(question, OutputPiece)
    return MatchPage(
        matches=[
            Match(line=line + each.line, offset=each.offset, text=output_text(each.text))
            for each in piece.found
        ],
        searched_bytes=piece.end,
        size=piece.size,
        next=f"{piece.end}.{line + piece.lines}" if piece.end < piece.size else None,
    )


@router.get(SUBTASK + "/output/file", response_class=StreamingResponse, responses=_DOWNLOAD)
def download_output(
    server: UserClient,
    context: Context,
    job: JobId,
    task: TaskId,
    sub: SubtaskId,
    stream: StreamName = "stdout",
) -> StreamingResponse:
    """Returns every byte that a stream's file has at this moment."""
    run = find_subtask(server, job, task, sub)
    first = server.ask(_question(run, stream, 0, MAX_READ_BYTES), OutputPiece)

    async def pieces() -> AsyncIterator[bytes]:
        piece = first
        yield piece.data
        while piece.data and (left := first.size - piece.end):
            question = _question(run, stream, piece.end, min(left, MAX_READ_BYTES))
            async with context.user_limits.admit(server):
                piece = await run_in_threadpool(server.ask, question, OutputPiece)
            yield piece.data

    # With the length, a download that breaks off cannot pass for the whole file.
    headers = {"Content-Length": str(first.size), "Content-Disposition": "attachment"}
    return StreamingResponse(pieces(), headers=headers, media_type=_BYTES)
