"""Finds out who a browser's user is, by a password or from the site's proxy."""

import asyncio
import hmac
import time
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path

from fastapi import Request
from starlette.exceptions import HTTPException

from torsion.runtime.logs import EventBit, Log
from torsion.runtime.settings import Misconfigured, WebSettings
from torsion.runtime.system_accounts import is_system_account
from torsion.web.api.server_client import account_of
from torsion.web.sign_in.attempts import Attempts
from torsion.web.sign_in.pam import Pam

SECRET_HEADER = "X-Torsion-Proxy-Secret"
USER_HEADER = "X-Remote-User"
_SHORTEST_SECRET = 32
_LONGEST_NAME, _LONGEST_PASSWORD = 256, 511  # PAM cuts a longer one short.
_FAILURE_SECONDS = 1.0  # Every failure takes this long, so that none reveals who has an account.
_PAM_SECONDS = 40.0  # A second factor may wait for the user's phone.
_PAM_THREADS = 4


class SiteSignIn:
    def __init__(self, web: WebSettings, log: Log) -> None:
        if web.signs_in and not web.certificate:
            raise Misconfigured("signing in by password or proxy needs TLS; run site.yml again")
        self._log = log
        self._attempts = Attempts()
        self._threads = ThreadPoolExecutor(_PAM_THREADS, "pam")
        try:
            self._pam = Pam(web.pam_service) if web.pam_service else None
            self._proxies = [ip_network(each) for each in web.proxy_addresses]
            self._secret = Path(web.proxy_secret).read_bytes().strip() if self._proxies else b""
        except (OSError, ValueError) as error:
            variables = "pbs_web_pam_service, pbs_web_proxy_addresses and pbs_web_proxy_secret"
            raise Misconfigured(f"cannot set up signing in: {error}; see {variables}") from None
        if self._proxies and len(self._secret) < _SHORTEST_SECRET:
            advice = "make one with `openssl rand -hex 32`"
            raise Misconfigured(
                f"pbs_web_proxy_secret has under {_SHORTEST_SECRET} bytes; {advice}"
            )

    @property
    def takes_passwords(self) -> bool:
        return self._pam is not None

    def proxy_user(self, request: Request) -> str:
        """Returns "" unless the trusted proxy names one user."""
        names = request.headers.getlist(USER_HEADER)
        return names[0].strip() if len(names) == 1 and self._is_from_proxy(request) else ""

    def _is_from_proxy(self, request: Request) -> bool:
        """The address alone proves nothing, since users may have a shell on the proxy's host."""
        if not any(_peer(request) in network for network in self._proxies):
            return False
        given = request.headers.get(SECRET_HEADER, "").encode("latin-1")
        return hmac.compare_digest(given, self._secret)

    async def password_user(self, request: Request, user: str, password: str) -> str:
        """Returns the account's name, or raises HTTPException."""
        if self._pam is None:
            raise HTTPException(403, "this site takes no passwords; run `torsion web login`")
        user, address = user.strip(), self._browser(request)
        wrong = HTTPException(401, "the name or the password is wrong, or the account is closed")
        if not (_is_text(user, _LONGEST_NAME) and _is_text(password, _LONGEST_PASSWORD)):
            raise wrong
        loop, began = asyncio.get_running_loop(), time.monotonic()
        try:
            async with asyncio.timeout(_PAM_SECONDS):
                # A directory service may know one account by several spellings.
                known = await loop.run_in_executor(self._threads, account_of, user)
                account = (known.pw_name if known else user).casefold()
                self._attempts.begin(account, address, began)
                # It could not sign in, but the answer would say whether root's password was right.
                if known and is_system_account(known.pw_uid):
                    raise PermissionError("it is a system account")
                checked = await loop.run_in_executor(
                    self._threads, self._pam.authenticate, user, password, str(address)
                )
        except TimeoutError:
            raise HTTPException(503, "the site's password service does not answer") from None
        except PermissionError as error:
            who = user if known else "an unknown name"  # It may be a password in the wrong field.
            self._log.write(EventBit.SECURITY, "Req", str(address), f"refused {who}: {error}")
            await asyncio.sleep(began + _FAILURE_SECONDS - time.monotonic())
            raise wrong from None
        self._attempts.succeeded(account, address, began)
        return checked

    def _browser(self, request: Request) -> IPv4Address | IPv6Address:
        forwarded = ",".join(request.headers.getlist("X-Forwarded-For")).rpartition(",")[2]
        try:
            return _address(forwarded.strip()) if self._is_from_proxy(request) else _peer(request)
        except ValueError:
            return _peer(request)


def _peer(request: Request) -> IPv4Address | IPv6Address:
    return _address(request.client.host if request.client else "::")


def _address(text: str) -> IPv4Address | IPv6Address:
    address = ip_address(text)
    return getattr(address, "ipv4_mapped", None) or address


def _is_text(text: str, most_bytes: int) -> bool:
    """C would end the text at a NUL, and so check less than was typed."""
    data = text.encode(errors="replace")
    return 0 < len(data) <= most_bytes and b"\0" not in data and data.decode() == text
