"""The reader, a process that becomes the user for good, answers one question, and exits."""

import os
import pwd
import signal

import msgspec

from torsion.model.errors import Code, Refused
from torsion.model.job.spec import Identity
from torsion.model.record import Message, Record
from torsion.mom.supervisor import kernel, packets
from torsion.mom.supervisor.files import staging, streams
from torsion.mom.supervisor.processes.children import LaunchError, find_account, switch_user
from torsion.mom.supervisor.records.run_record import write_all
from torsion.mom.user_files.contents import OpenFile, open_here, open_over_ssh, piece_of
from torsion.protocol.client.file_queries import (
    DirectoryState,
    FileAnswer,
    FileQuestion,
    FindDirectory,
    ReadOutput,
)
from torsion.protocol.supervisor import LaunchSpec

READ_SECONDS = 8  # The web daemon gives up after 10.
_NAME = b"pbs_reader"


class ReaderRequest(Record, frozen=True):
    node: str
    reader: Identity
    question: FileQuestion
    spec: LaunchSpec | None = None  # of the run whose output is wanted


class ReaderFailure(Message, frozen=True, tag="ReaderFailure"):
    code: Code
    detail: str


def serve(reply_socket: int, request_file: int) -> None:
    """Runs in a fresh child of the fork server."""
    signal.alarm(READ_SECONDS)  # It has no handler, so it also ends a wait for NFS.
    kernel.name_process(_NAME)
    request = msgspec.msgpack.decode(packets.read_memfd(request_file), type=ReaderRequest)
    os.closerange(3, reply_socket)  # A user's process must hold no socket of the fork server's.
    os.closerange(reply_socket + 1, os.sysconf("SC_OPEN_MAX"))
    answer: FileAnswer | ReaderFailure
    try:
        switch_user(find_account(request.reader.user, request.reader.uid, ""))
        answer = _answer(request)
    except LaunchError:
        who = f"{request.reader.user} (uid {request.reader.uid})"
        answer = ReaderFailure(Code.BAD_USER, f"{request.node} cannot run a process as {who}")
    except Refused as refusal:
        answer = ReaderFailure(refusal.code, refusal.detail)
    write_all(reply_socket, msgspec.msgpack.encode(answer))


def _answer(request: ReaderRequest) -> FileAnswer:
    question = request.question
    if isinstance(question, FindDirectory):
        try:
            os.chdir(question.path)
        except OSError as error:
            return DirectoryState(request.node, error.strerror or str(error))
        return DirectoryState(request.node)
    assert request.spec
    try:
        return piece_of(open_output(request.spec, question), question)
    except OSError as error:
        path = os.fsencode(error.filename or "the output").decode(errors="replace")
        code = Code.UNAUTHORIZED if isinstance(error, PermissionError) else Code.BAD_STATE
        detail = f"{request.reader.user} cannot read {path} from {request.node}: {error.strerror}"
        raise Refused(code, detail) from None


def open_output(spec: LaunchSpec, question: ReadOutput) -> OpenFile:
    """Looks first in the spool, which has output that is still written or was not delivered."""
    try:
        home = os.fsencode(pwd.getpwnam(spec.user).pw_dir)
    except KeyError:
        raise Refused(Code.BAD_USER, f"the job's owner, {spec.user}, has no account") from None
    names = dict.fromkeys((b"USER", b"LOGNAME"), os.fsencode(spec.user))
    variables = spec.variables | names | {b"HOME": home} | spec.imposed
    routed = streams.route(spec, variables)
    index = 0 if question.stream == "o" else len(routed) - 1
    host, path = staging.split_host(routed[index].target or routed[index].path)
    if not (host or path) or path == os.fsencode(os.devnull):
        raise Refused(Code.BAD_STATE, "this stream was not written to a file")
    spooled = streams.spool_paths(spec)[index]
    for kept in (spooled, f"{spec.home}/undelivered/{os.path.basename(spooled)}"):
        if os.path.exists(kept):
            return open_here(os.fsencode(kept), spec.uid, question.offset)
    if not host:
        if os.path.isdir(path):
            path = os.path.join(path, streams.name_in_directory(spec, index))
        return open_here(path, spec.uid, question.offset)
    if host != spec.imposed[b"PBS_O_HOST"]:  # Only that host is known to trust this one.
        where = (host + b":" + path).decode(errors="replace")
        raise Refused(Code.BAD_STATE, f"the output was copied to {where}; read it there")
    ssh = os.path.join(os.path.dirname(spec.copier[0]), "ssh")
    return open_over_ssh(ssh, host, path, spec.uid, question.offset)
