"""The users of the scenario `site`, and their jobs. Logins are slow, so waits run on a host."""

import secrets
import shlex

from testhosts import ssh
from testhosts.host import Host
from tests.support.full_listing import attributes_in

# ana and cleo have their homes on a plain mount, and ben and dev under autofs.
ANA, BEN, CLEO, DEV = (f"{name}@lab.example.org" for name in ("ana", "ben", "cleo", "dev"))
NODES = ("node1", "node2")
_PATIENCE_S = 400


def on(host, command, user="root", check=True):
    """Runs a command in the user's home, without the profile of a login, which takes seconds."""
    line = shlex.join(["sudo", "--set-home", f"--user={user}", "bash", "-c", f"cd; {command}"])
    result = ssh.run_on(Host(host), line)
    if check:
        assert result.returncode == 0, f"{user}@{host}: {command}\n{result.stdout}{result.stderr}"
    return result


def wait_on(host, condition, user="root"):
    """Returns once a shell command succeeds there, with all that it has printed."""
    loop = shlex.quote(f"until {condition}; do sleep 2; done")
    return on(host, f"timeout {_PATIENCE_S} bash -c {loop}", user).stdout


class Job:
    def __init__(self, script, options="", user=ANA, directory="~"):
        self._user, self._path = user, f"{directory}/job-{secrets.token_hex(4)}.out"
        submit = f"printf '%s\\n' {shlex.quote(script)} | qsub -j oe -o {self._path} {options}"
        self.id = on("head", f"cd {directory} && {submit}", user).stdout.strip()

    def wait_until_printed(self):
        wait_on("head", f"qpeek {self.id} 2>/dev/null | grep -q .", self._user)

    def ended(self):
        """Its attributes, once it has ended. It may not be held."""
        is_over = "[[ $job =~ job_state\\ =\\ [CH] ]]"
        listing = wait_on("head", f'job=$(qstat -f -1 {self.id}) && {is_over} && echo "$job"')
        attributes = attributes_in(listing)
        assert attributes["job_state"] == "C", attributes
        return attributes

    def output(self):
        return on("head", f"cat {self._path}", self._user).stdout

    def finish(self):
        """Its output, once it has ended well."""
        attributes, output = self.ended(), self.output()
        assert attributes["exit_status"] == "0", (attributes, output)
        return output


def run_job(script, options="", user=ANA, directory="~"):
    return Job(script, options, user, directory).finish()


def wait_until_out(cause):
    """Both nodes are out of service with these words."""
    wait_on("head", f"[ $(pbsnodes -ln | grep -c {shlex.quote(cause)}) = {len(NODES)} ]")


def wait_until_in_service():
    wait_on("head", 'out=$(pbsnodes -l) && [ -z "$out" ]')
