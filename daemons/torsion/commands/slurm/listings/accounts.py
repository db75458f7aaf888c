"""sshare and sacctmgr, as far as programs need them to check an account before they submit."""

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.slurm import conventions
from torsion.commands.slurm.conventions import SLURM
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.listings.sacct_fields import SacctLayout, parse_format
from torsion.protocol.client.balances import BalanceList, ListBalances


async def sshare(call: Call, arguments: Arguments) -> int:
    fields = parse_format(arguments.value("--format") or "Account%-20,User%10")
    if others := [field.name for field in fields if field.name not in ("Account", "User")]:
        raise SlurmError(f'Invalid field requested: "{others[0]}"', "use Account and User")
    parsable = "--parsable" in arguments or "--parsable2" in arguments
    layout = SacctLayout(fields, "|" if parsable else None, "--parsable" in arguments)
    lines = [] if "--noheader" in arguments else [layout.heading()]
    for row in (await call.ask(ListBalances(), BalanceList)).rows:
        values = {"Account": row.account, "User": call.caller.user}
        lines.append(layout.line(values[field.name] for field in fields))
    await call.out("".join(lines))
    return 0


async def sacctmgr(call: Call, arguments: Arguments) -> int:
    cause = "sshare lists your accounts, and a manager changes them with qmgr"
    raise SlurmError("sacctmgr is not supported", cause)


SSHARE = Command(
    name="sshare",
    summary="list the accounts that you may use",
    operands="",
    description="""\
Lists the accounts that sbatch --account takes from you. If the site defines none, the list is
empty and any name is taken. Unlike Slurm's sshare, this shows no shares.""",
    options=(
        Option("--format -o", "Account, User or both, each with %WIDTH if you like", "LIST"),
        Option("--noheader -n", "leave out the heading"),
        Option("--parsable -p", "end each field with |"),
        Option("--parsable2 -P", "put | between the fields"),
        Option("--Users -U", "only your own accounts, as is the default"),
        conventions.USAGE_OPTION,
        conventions.VERSION_OPTION,
    ),
    examples=(("sshare -n -P -o Account", "Your accounts, one on each line."),),
    run=sshare,
    usage_status=1,
    conventions=SLURM,
)
SACCTMGR = Command(
    name="sacctmgr",
    summary="say that Slurm's sacctmgr is not supported",
    operands="[WORD...]",
    description="""\
Always fails. Accounts and service levels are set in the inventory or with qmgr. Programs that try
sacctmgr first go on to sshare when it fails, but crash if it is missing.""",
    options=(
        Option("--noheader -n --parsable -p --parsable2 -P --associations -s", "no effect"),
        Option("--immediate -i --quiet -Q --readonly -r", "no effect"),
        conventions.VERSION_OPTION,
    ),
    examples=(("qmgr -c 'list account'", "List the accounts, in place of sacctmgr."),),
    run=sacctmgr,
    usage_status=1,
    section=8,
    conventions=SLURM,
)
COMMANDS = (SSHARE, SACCTMGR)
