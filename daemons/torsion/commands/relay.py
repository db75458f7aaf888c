"""The program behind every installed command: it relays the command line to trqauthd.

trqauthd runs the command's code. The relay does what must be done as the caller: it reads files,
prints output and runs programs.

Start-up time is all that a command costs, so this imports only what the interpreter has built in,
and nothing of Torsion. A frame is a verb, four bytes of length, and that much data.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import types

DEFAULT_SOCKET = "/run/torsion/trqauthd.sock"
RETRY_SECONDS = 30.0
# A change that may have been done is retried for this long. Three such waits can add up, and must
# end before the server drops its receipt.
RETRY_SECONDS_ONCE_SENT = 90.0
PULSE_SECONDS = 1.0
HEADER_BYTES = 5
SLURM_COMMANDS = (
    "sacct", "sacctmgr", "salloc", "sbatch", "scancel", "scontrol", "seff", "sinfo", "squeue",
    "srun", "sshare",
)  # fmt: skip

# To trqauthd. CALL opens a command; ASK is one request of a Session.
CALL, ASK, ANSWER, OS_ERROR = b"CA+-"
# From trqauthd, each of which the relay answers.
READ_FILE, READ_STDIN, RESOLVE, RUN, ASK_JOB = b"fidrj"
# From trqauthd. ACTING comes before anything that could change the cluster is sent on.
STDOUT, STDERR, NOTE, PULSE, ACTING, BUSY, EXEC, EXIT, FAILURE, STEP = b"12n.abex!s"
# From trqauthd to a Session.
RESULT, NO_ANSWER = b"=?"

_TAIL_BYTES = 4096
_LONGEST_SOCKET_PATH = 107


def frame(verb: int, data: bytes = b"") -> bytes:
    return bytes((verb,)) + len(data).to_bytes(4) + data


def patience_in(text: bytes) -> float:
    """Returns the value of Torque's PBS_CLIENTRETRY as seconds."""
    return float(text[:9]) if text.isdigit() else RETRY_SECONDS


def retry_limit(patience: float, maybe_done: bool) -> float:
    return min(patience, RETRY_SECONDS_ONCE_SENT) if maybe_done else patience


def outcome(maybe_done: bool) -> str:
    if maybe_done:
        return "the outcome is unknown, so check before you try again"
    return "the request was not done"


def cannot_connect(error: object, server: str = "default") -> str:
    """Returns Torque's message for an outage, followed by the cause.

    Programs know an outage by these words: cylc by the first four, or in some releases by
    "Connection refused". Without them it takes every job that is not listed for dead.
    """
    return f"cannot connect to server {server} (errno=111) Connection refused: {error}"


def cannot_contact(error: object) -> str:
    """Returns Slurm's message for an outage, followed by the cause."""
    return f"error: Unable to contact slurm controller (connect failure): {error}"


class AuthdUnavailable(Exception):
    """trqauthd is missing, has died or is busy."""


class Silent(AuthdUnavailable):
    """trqauthd has taken the connection and says nothing."""


class AuthdSocket:
    """A connection to trqauthd."""

    def __init__(self, path: str, patience: float) -> None:
        self._path = path
        self._buffer = bytearray()
        self._socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        self._socket.settimeout(max(patience, 5 * PULSE_SECONDS))
        try:
            if len(_encoded(path)) <= _LONGEST_SOCKET_PATH:
                self._socket.connect(path)
            else:
                handle = posix.open(path, posix.O_PATH)
                try:
                    self._socket.connect(f"/proc/self/fd/{handle}")
                finally:
                    posix.close(handle)
        except OSError as error:
            self.close()
            if isinstance(error, FileNotFoundError):
                advice = "start it, or for a trial cluster use `torsion local up` and `env`"
                raise AuthdUnavailable(
                    f"trqauthd is not running (there is no {path}; {advice})"
                ) from None
            if isinstance(error, ConnectionRefusedError):
                raise AuthdUnavailable(
                    f"trqauthd is not running (nothing listens on {path})"
                ) from None
            raise AuthdUnavailable(f"cannot reach trqauthd at {path}: {error.strerror}") from None

    def close(self) -> None:
        self._socket.close()

    def send(self, verb: int, data: bytes) -> None:
        try:  # noqa: SIM105 (contextlib is slow to import)
            self._socket.sendall(frame(verb, data), _socket.MSG_NOSIGNAL)
        except OSError:
            pass  # The next `receive` gets trqauthd's last message, or finds it gone.

    def receive(self) -> tuple[int, bytes]:
        self._fill(HEADER_BYTES)
        end = HEADER_BYTES + int.from_bytes(self._buffer[1:HEADER_BYTES])
        self._fill(end)
        verb, data = self._buffer[0], bytes(self._buffer[HEADER_BYTES:end])
        del self._buffer[:end]
        if verb == BUSY:
            raise AuthdUnavailable(data.decode())
        return verb, data

    def _fill(self, size: int) -> None:
        while len(self._buffer) < size:
            try:
                data = self._socket.recv(1 << 16)
            except TimeoutError:
                raise Silent(f"trqauthd at {self._path} does not answer") from None
            except OSError:
                data = b""
            if not data:
                raise AuthdUnavailable(f"trqauthd at {self._path} stopped before it had answered")
            self._buffer += data


class Retrying:
    """Paces the attempts of one outage."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._since = self._last = -1e9
        self.overdue = False  # The outage has lasted long enough to tell the user.

    def pause(self, error: AuthdUnavailable, maybe_done: bool) -> bool:
        """Sleeps before the next attempt. Returns False if it is time to give up."""
        now = time.monotonic()
        if now - self._last > RETRY_SECONDS:
            self._since = now
        self._last, waited = now, now - self._since
        if waited >= retry_limit(self._patience, maybe_done) or isinstance(error, Silent):
            return False
        self.overdue = waited >= 1
        time.sleep(min(0.02 + waited / 20, 0.5))
        return True


class _Output:
    """The caller's stdout or stderr. A command that is retried does not print anything twice."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.position = 0
        self._printed = 0
        self._tail = b""

    def write(self, data: bytes) -> bool:
        """Returns False if this attempt's output differs from what the last one printed."""
        start, self.position = self.position, self.position + len(data)
        repeated, fresh = data[: self._printed - start], data[self._printed - start :]
        tail_start = self._printed - len(self._tail)
        overlap = repeated[max(0, tail_start - start) :]
        if not self._tail.startswith(overlap, max(0, start - tail_start)):
            return False
        _write(self.descriptor, fresh)
        self._printed += len(fresh)
        self._tail = (self._tail + fresh[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return True


class _Relay:
    def __init__(self, socket: str, unreachable_status: int) -> None:
        self._unreachable_status = unreachable_status
        self._name = sys.argv[0].rpartition("/")[2]
        self._id = posix.urandom(12).hex()
        self._environ = _original_environ()
        self._socket = _decoded(posix.environ.get(b"TORSION_SOCKET", b"")) or socket
        self._patience = patience_in(posix.environ.get(b"PBS_CLIENTRETRY", b""))
        self._outputs = {STDOUT: _Output(1), STDERR: _Output(2)}
        self._answers: dict[tuple[int, bytes], tuple[int, bytes]] = {}
        self._acted = False

    def run(self) -> int:
        retrying, noted = Retrying(self._patience), False
        while True:
            try:
                authd = AuthdSocket(self._socket, self._patience)
                try:
                    return self._serve_requests(authd)
                finally:
                    authd.close()
            except AuthdUnavailable as error:
                asked = sys.argv[1:3] if self._name in ("job", "task") else sys.argv[1:2]
                if {"--help", "--version", "/?"}.intersection(asked):
                    self._exec([b"torsion.commands.framework.manual", *map(_encoded, sys.argv)])
                if not retrying.pause(error, self._acted):
                    outage = cannot_contact if self._name in SLURM_COMMANDS else cannot_connect
                    self._print_error(outage(f"{error}; {outcome(self._acted)}"))
                    return self._unreachable_status
                if retrying.overdue and not noted and posix.isatty(2):
                    self._print_error(f"{error}; retrying for {self._patience:g} s")
                    noted = True

    def _serve_requests(self, authd: AuthdSocket) -> int:
        for output in self._outputs.values():
            output.position = 0
        authd.send(CALL, self._call())
        while True:
            verb, data = authd.receive()
            if verb in self._outputs:
                if status := self._print(self._outputs[verb], data):
                    return status
            elif verb == EXIT:
                return data[0]
            elif verb == ACTING:
                self._acted = True
            elif verb == NOTE:
                self._print_error(data.decode())
            elif verb == FAILURE:
                self._print_error(data.decode())
                return 1
            elif verb == EXEC:
                self._exec([b"torsion.commands.programs", *data.split(b"\0")])
            elif verb == STEP:
                authd.close()
                self._exec([b"torsion.commands.programs", *_sibling("relay_step").run(data)])
            elif verb != PULSE:
                # The answer is kept for a retry, since stdin or a pipe can be read only once.
                if (verb, data) not in self._answers:
                    self._answers[verb, data] = self._answer(verb, data)
                authd.send(*self._answers[verb, data])

    def _call(self) -> bytes:
        posix.umask(umask := posix.umask(0o077))
        try:
            directory = posix.getcwdb()
        except OSError:
            directory = b""
        terminals = "".join(str(descriptor) for descriptor in (0, 1, 2) if posix.isatty(descriptor))
        head = (self._id, str(umask), terminals, "acted" * self._acted, str(len(sys.argv)))
        words = map(_encoded, (*head, self._name, *sys.argv[1:]))
        return b"\0".join((directory, *words, self._environ))

    def _print(self, output: _Output, data: bytes) -> int:
        """Returns 0, or the status to end with."""
        try:
            if output.write(data):
                return 0
            if output.descriptor == 2:
                self._outputs[STDERR] = _Output(2)
                self._outputs[STDERR].write(data)
                return 0
            cut = "trqauthd restarted and the output above is cut short; run the command again"
            self._print_error(cannot_connect(cut))
            return self._unreachable_status
        except OSError as error:
            if output.descriptor == 2:
                return 0
            first_line = data.partition(b"\n")[0][:80].decode(errors="replace")
            self._print_error(
                f"cannot write the output ({error.strerror}), which begins: {first_line}"
            )
            return 1

    def _answer(self, verb: int, data: bytes) -> tuple[int, bytes]:
        try:
            if verb == ASK_JOB:
                return ANSWER, _sibling("relay_step").ask(data)
            if verb == RESOLVE:
                handle = posix.open(data, posix.O_PATH | posix.O_DIRECTORY)
                return ANSWER, posix.readlink(b"/proc/self/fd/%d" % handle)
            number, _, rest = data.partition(b"\0")
            if verb == RUN:
                *argv, stdin = rest.split(b"\0", int(number))
                return ANSWER, _sibling("relay_programs").run(argv, stdin, self._variables())
            source = 0 if verb == READ_STDIN else posix.open(rest, posix.O_RDONLY)
            return ANSWER, _read(source, int(number))
        except OSError as error:
            return OS_ERROR, b"%d" % (error.errno or 0)

    def _exec(self, words: list[bytes]) -> None:
        variables = self._variables()
        if self._socket != DEFAULT_SOCKET:
            variables[b"TORSION_SOCKET"] = _encoded(self._socket)
        _sibling("relay_programs").become(words, variables)

    def _variables(self) -> dict[bytes, bytes]:
        return variables_in(self._environ)

    def _print_error(self, text: str) -> None:
        try:  # noqa: SIM105
            _write(2, f"{self._name}: {text}\n".encode(errors="backslashreplace"))
        except OSError:
            pass


def _sibling(name: str) -> "types.ModuleType":
    """Imports a part of the relay that most commands do without, and none of its packages."""
    sys.path.insert(0, __file__.rpartition("/")[0])
    try:
        return __import__(name)
    finally:
        del sys.path[0]


def variables_in(environ: bytes) -> dict[bytes, bytes]:
    entries = (entry.partition(b"=") for entry in environ.split(b"\0"))
    return {name: value for name, equals, value in entries if name and equals}


def _original_environ() -> bytes:
    """Returns the environment as the kernel gave it. In the C locale, Python adds LC_CTYPE."""
    try:
        return _read(posix.open("/proc/self/environ", posix.O_RDONLY), 1 << 30)
    except OSError:
        return b"\0".join(map(b"=".join, posix.environ.items()))


def _encoded(text: str) -> bytes:
    return text.encode(sys.getfilesystemencoding(), "surrogateescape")


def _decoded(data: bytes) -> str:
    return data.decode(sys.getfilesystemencoding(), "surrogateescape")


def _read(descriptor: int, most: int) -> bytes:
    data = bytearray()
    while len(data) < most:
        try:
            if not (part := posix.read(descriptor, min(most - len(data), 1 << 16))):
                break
            data += part
        except BlockingIOError:
            time.sleep(0.002)
    return bytes(data)


def _write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[posix.write(descriptor, rest) :]
        except BlockingIOError:
            time.sleep(0.002)


def _give_way_to_slurm(name: bytes) -> None:
    """Returns only if Torsion is to answer to this name."""
    slurm = _sibling("relay_slurm")
    if path := slurm.installed_command(name):
        posix.execve(path, [path, *map(_encoded, sys.argv[1:])], variables_in(_original_environ()))
    if slurm.is_switched_off():
        _write(2, b"%b: this site has switched Slurm's commands off\n" % name)
        posix._exit(127)


def main(socket: str = DEFAULT_SOCKET, unreachable_status: int = 1) -> None:
    if (name := sys.argv[0].rpartition("/")[2]) in SLURM_COMMANDS and socket == DEFAULT_SOCKET:
        _give_way_to_slurm(_encoded(name))
    # Ctrl-C and a closed pipe end it as they end a C program; trqauthd then drops the command.
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream is None:  # It is closed, so the socket would get its descriptor.
            posix.set_inheritable(posix.open("/dev/null", posix.O_RDWR), True)
    posix._exit(_Relay(socket, unreachable_status).run())
