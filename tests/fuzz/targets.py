"""Each target takes any bytes, and raises if they are neither understood nor refused in words."""

import os
import socket
from contextlib import suppress
from functools import cache
from types import SimpleNamespace

from tests.fuzz import libtorque_targets
from tests.fuzz.in_process_authd import InProcessAuthd
from tests.fuzz.step_targets import srun_step
from torsion.commands import relay
from torsion.formats.slurm import hostlists
from torsion.formats.torque.listings.qmgr import set_commands
from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.formats.torque.qmgr_language import parse_declaration
from torsion.formats.torque.submission.values import parse_resources
from torsion.model.errors import Refused
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.resource_names import normalize_all
from torsion.mom.supervisor.control_socket import ControlSocket
from torsion.protocol.client.requests import QmgrObject

authd = cache(InProcessAuthd)
_SLURMS = b"sbatch squeue sinfo sacct scancel scontrol seff srun salloc".split()


def directives(script):
    """A script, through qsub to the scheduler."""
    authd().run(b"qsub", b"script", file=script)


def sbatch_script(script):
    """A script, through sbatch to the scheduler."""
    authd().run(b"sbatch", b"script", file=script)


def slurm_commands(line):
    """The words of one of Slurm's commands, with a NUL after each. The first byte picks which."""
    command = _SLURMS[line[0] % len(_SLURMS)] if line else _SLURMS[0]
    authd().run(command, *line[1:].split(b"\0"), file=b"#!/bin/sh\n")


def hostlist(data):
    """A list such as n[1-4],m. Its short form must name the same hosts in the same order."""
    try:
        hosts = hostlists.expand(data.decode(errors="surrogateescape"))
    except ValueError:
        return
    assert hostlists.expand(hostlists.compress(hosts)) == hosts


def resources(data):
    """The value of `-l`. Its normal form must be its own normal form."""
    try:
        pairs = parse_resources(data.decode(errors="surrogateescape"))
    except ValueError:
        return
    try:
        normal = normalize_all(dict(pairs), ["matlab"])
        request = parse_request(normal)
    except Refused:
        return
    assert normalize_all(normal, ["matlab"]) == normal
    assert request.slots >= 1


def qmgr(text):
    """qmgr's input, through to the server. A comment must be printed so that it reads back."""
    authd().run(b"qmgr", file=text)
    try:
        changes = parse_declaration(text, "input")
    except Refused:
        return
    for value in (a.value for each in changes for a in each.assignments):
        if value.isprintable() and value.strip() == value != "":
            printed = set_commands(QmgrObject.SERVER, "", [("comment", value)])
            assert parse_declaration(printed.encode(), "dump")[0].assignments[0].value == value


def nodes_file(text):
    with suppress(Refused):
        names = [each.names[0].lower() for each in parse_nodes_file(text, "nodes")]
        assert len(names) == len(set(names))


def frames(data):
    """Raw bytes on trqauthd's socket."""
    authd().receive(data, b"true\n")


def commands(line):
    """Any command's words, with a NUL after each."""
    authd().run(*line.split(b"\0"), file=b"true\n")


def requests(packet):
    """A program's request, which no command has checked."""
    authd().receive(relay.frame(relay.ASK, packet))


def job_socket(packet):
    """A packet on a running job's socket, where its owner speaks to a supervisor that is root."""
    watched = {}
    loop = SimpleNamespace(watch=watched.__setitem__, unwatch=watched.pop)
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener = SimpleNamespace(
        accept=lambda: (theirs, ""), fileno=lambda: -1, setblocking=bool, close=bool
    )
    with ours:
        control_socket = ControlSocket(loop, listener, os.getuid(), lambda _: None, lambda *_: None)
        socket.send_fds(ours, [packet], [0, 1, 2])
        watched[-1]()
        control_socket.close()


TARGETS = {
    target.__name__: target
    for target in (
        directives,
        resources,
        qmgr,
        nodes_file,
        frames,
        commands,
        requests,
        job_socket,
        sbatch_script,
        slurm_commands,
        srun_step,
        hostlist,
    )
} | libtorque_targets.TARGETS
