"""Speaks the task manager's protocol from inside a job, as libtorque does."""

import os
import socket

from torsion.formats.dis import codec

INIT, TASKS, SPAWN, SIGNAL, OBIT, RESOURCES = range(100, 106)


def message(variables, command, *fields, event=1):
    header = 5, 2, variables["PBS_JOBID"], variables["PBS_JOBCOOKIE"], command, event, 1
    return b"".join(
        codec.number(each) if isinstance(each, int) else codec.text(each)
        for each in (*header, *fields)
    )


def exchange(variables, data, count, connection=None):
    """Returns a reply's status, event and `count` more numbers, or None after a hang-up.

    libtorque too makes a new connection whenever it awaits no other answer.
    """

    def grammar():
        numbers = []
        while len(numbers) < 4 + (1 if numbers[2:3] == [999] else count):
            numbers.append((yield from codec.read_number()))
        assert numbers[:2] == [5, 2]
        return numbers[2:]

    decoder = codec.Decoder(grammar, 1 << 20)
    with connection or socket.socket() as connection:
        connection.settimeout(60)
        connection.connect(("127.0.0.1", int(variables["PBS_MOMPORT"])))
        try:
            connection.sendall(data)
            while (reply := decoder.take()) is None and (received := connection.recv(4096)):
                decoder.feed(received)
        except ConnectionError:
            return None
    return reply


def call(variables, command, *fields, count=1):
    status, _, *values = exchange(variables, message(variables, command, *fields), count)
    assert status == 0, values
    return values


def spawn(variables, node, line, *settings):
    return call(variables, SPAWN, node, 3, "/bin/sh", "-c", line, *settings, "")[0]


def obit(variables, node, task):
    return call(variables, OBIT, node, task)[0]


if __name__ == "__main__":
    task = spawn(os.environ, 0, "echo nested on $TORSION_NODE; exit 4")
    raise SystemExit(obit(os.environ, 0, task))
