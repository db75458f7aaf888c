"""Sends requests to pbs_server through trqauthd, with a user's token."""

import pwd
from dataclasses import dataclass

from torsion.commands.framework.call import Expected, ServerRefused
from torsion.commands.framework.session import Session
from torsion.model.cluster.tokens import Token, digest_of
from torsion.model.errors import Code, Refused
from torsion.model.job.ids import JobRef
from torsion.protocol.client.replies import JobListing, NodePage, NodeRow
from torsion.protocol.client.requests import Body, ListJobs, ListNodes
from torsion.protocol.client.tokens import ListTokens, TokenList

RETRY_SECONDS = 10.0


@dataclass(frozen=True, repr=False)
class ServerClient:
    socket: str
    secret: str  # empty for the daemon's own account, which only samples load and signs in
    patience: float = RETRY_SECONDS
    user: str = ""  # the token's holder

    def ask(self, body: Body, expected: type[Expected]) -> Expected:
        with Session(self.socket, self.patience) as session:
            return session.ask(body, expected, self.secret)

    def home(self) -> str:
        """Returns the user's home directory, or "" if the head does not know the account."""
        account = account_of(self.user)
        return account.pw_dir if account else ""

    def nodes(self) -> list[NodeRow]:
        page = self.ask(ListNodes(), NodePage)
        rows = list(page.rows)
        while page.cursor is not None:
            page = self.ask(ListNodes(cursor=page.cursor), NodePage)
            rows += page.rows
        return rows

    def listing_of(self, job: int, variables: bool = False) -> JobListing:
        page = self.ask(ListJobs((JobRef(job),), variables=variables), JobListing)
        if page.refusals:
            raise ServerRefused(page.refusals[0])
        return page

    def token(self) -> Token:
        digest = digest_of(self.secret)
        for token in self.ask(ListTokens(), TokenList).tokens:
            if token.digest == digest:
                return token
        raise Refused(Code.BAD_TOKEN, "the token has just expired; get another")


def account_of(user: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(user)
    except (KeyError, ValueError):
        return None
