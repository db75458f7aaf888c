"""The definitions of the `torsion` verbs that any user runs. Their code is in admin/user/."""

from torsion.admin.definitions.common import with_short_help
from torsion.commands.framework.definition import Command, Option

DEFAULT_TOKEN_DAYS = 90
LOGIN_LINK_MINUTES = 5

_WHY = Command(
    name="torsion why",
    summary="say why a job waits, or how it ended",
    operands="JOB",
    description="""\
Says why a job waits and when it is expected to start, or where it runs, or how it ended. JOB is
a job's id, such as 41, 41.head or '42[7]'.""",
    options=(),
    examples=(
        ("torsion why 41", "Explain job 41."),
        ("torsion why '42[7]'", "Explain one array task."),
    ),
    entry_point="torsion.admin.user.why:run",
)

_BALANCE = Command(
    name="torsion balance",
    summary="show what is left of your accounts' budgets",
    operands="[ACCOUNT]",
    description="""\
Shows the budget of each account that you may use, in slot-hours: what ended jobs have used, what
running jobs have reserved, and what is available. It also lists the service levels that you may
ask for. An operator sees every account.""",
    options=(Option("--json", "print JSON, with the amounts in whole slot-seconds"),),
    examples=(
        ("torsion balance", "Show all your accounts."),
        ("torsion balance chem --json", "Give one account's figures to a program."),
    ),
    entry_point="torsion.admin.user.balance:run",
)

_TOKEN_CREATE = Command(
    name="torsion token create",
    summary="print a new token, which has your rights and is shown only once",
    operands="[LABEL]",
    description="""\
Prints a new token, which has your rights and is shown only once. LABEL says what it is for, so
that you know it again in the list.""",
    options=(
        Option("--days", f"how long it lasts, or `never` (default: {DEFAULT_TOKEN_DAYS})", "N"),
    ),
    examples=(("torsion token create pipeline --days 30", "Make a token that lasts a month."),),
    entry_point="torsion.admin.user.token:create",
)

_TOKEN_LIST = Command(
    name="torsion token list",
    summary="show your tokens and browser sessions",
    operands="",
    description="""\
Shows your tokens and browser sessions, each with its id and when it expires.""",
    options=(Option("--user", "show another user's (for managers)", "USER"),),
    examples=(("torsion token list", "Show your own."),),
    entry_point="torsion.admin.user.token:show",
)

_TOKEN_REVOKE = Command(
    name="torsion token revoke",
    summary="end a token or a browser session at once",
    operands="[ID]",
    description="""\
Ends a token or a browser session at once. Give its ID, as `torsion token list` shows it, or
--user or --host.""",
    options=(
        Option("--user", "all of a user's (only managers may name another user)", "USER"),
        Option("--host", "all that were made on a host", "HOST"),
    ),
    examples=(("torsion token revoke --user alice", "End all of alice's tokens and sessions."),),
    entry_point="torsion.admin.user.token:revoke",
)

_TOKEN = Command(
    name="torsion token",
    summary="make, list and revoke tokens for the REST API",
    operands="",
    description="""\
A token is the secret that a program presents to the REST API. It acts with the rights of the
user who made it.""",
    options=(),
    examples=(("torsion token create pipeline", "Print a new token."),),
    verbs=(_TOKEN_CREATE, _TOKEN_LIST, _TOKEN_REVOKE),
)

_WEB_LOGIN = Command(
    name="torsion web login",
    summary="print a link that signs you in",
    operands="",
    description=f"""\
Prints a link that signs you in to the Job Manager. It works once, within {LOGIN_LINK_MINUTES}
minutes.""",
    options=(),
    examples=(("torsion web login", "Print a link to open in a browser."),),
    entry_point="torsion.admin.user.web_login:login",
)

_WEB_URL = Command(
    name="torsion web url",
    summary="print the address of the Job Manager and the REST API",
    operands="",
    description="""\
Prints the address of the Job Manager and the REST API.""",
    options=(),
    examples=(("torsion web url", "Print the address."),),
    entry_point="torsion.admin.user.web_login:url",
)

_WEB = Command(
    name="torsion web",
    summary="print a link that signs you in to the Job Manager",
    operands="",
    description="""\
The Job Manager is the cluster's web page. You sign in to it with a link, and need no password.""",
    options=(),
    examples=(("torsion web login", "Print a link to open in a browser."),),
    verbs=(_WEB_LOGIN, _WEB_URL),
)

VERBS = with_short_help(_WHY, _BALANCE, _TOKEN, _WEB)
