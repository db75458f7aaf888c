"""Passes mail from the store's outbox to sendmail, without holding up the main loop."""

import asyncio
import subprocess
import traceback
from typing import NoReturn

from torsion.bus.store.outbox import MailOutbox
from torsion.formats.torque.mail import as_bytes
from torsion.protocol.store.commits import Mail
from torsion.runtime.logs import Log

_SENDMAIL_SECONDS = 60
_PAUSES = (5, 60)  # before the second and the third try


class Mailer:
    def __init__(self, outbox: MailOutbox, sendmail: str, log: Log) -> None:
        self.wake = asyncio.Event()
        self._outbox = outbox
        self._sendmail = sendmail
        self._log = log

    async def run(self) -> NoReturn:
        while True:
            self.wake.clear()
            while mail := await self._outbox.next_mail():
                await self._deliver(mail)
                await self._outbox.mailed(mail)
            await self.wake.wait()
            await asyncio.sleep(0.1)

    async def _deliver(self, mail: Mail) -> None:
        for pause in (*_PAUSES, None):
            try:
                problem = await self._run_sendmail(mail)
            except (OSError, ValueError) as error:
                problem, pause = f"{error}; install a mail server, or set mail_domain = never", None
            except Exception:  # the mail waits in the store, so a crash would repeat
                problem, pause = traceback.format_exc(), None
            if not problem:
                return
            if pause is None:
                self._log.error(f"'{mail.subject}' was not sent to {mail.recipients[0]}: {problem}")
                return
            await asyncio.sleep(pause)

    async def _run_sendmail(self, mail: Mail) -> str:
        """Returns what went wrong, or an empty string."""
        message = as_bytes(mail)
        arguments = "-i", "-f", mail.sender, "--", *mail.recipients
        process = await asyncio.create_subprocess_exec(
            self._sendmail, *arguments, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
        )
        try:
            await asyncio.wait_for(process.communicate(message), _SENDMAIL_SECONDS)
        except TimeoutError:
            return f"{self._sendmail} hung for {_SENDMAIL_SECONDS} s"
        finally:
            if process.returncode is None:
                process.kill()
        return f"{self._sendmail} exited with {process.returncode}" if process.returncode else ""
