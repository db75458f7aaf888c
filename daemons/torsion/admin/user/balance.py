"""`torsion balance`: shows what is left of the budgets of the caller's accounts."""

import json
from datetime import datetime

from msgspec.structs import asdict

from torsion.commands.framework.definition import Arguments
from torsion.commands.framework.session import Session
from torsion.protocol.client.balances import Balance, BalanceList, ListBalances

_HEADINGS = ("Account", "Budget", "Used", "Reserved", "Available", "Since", "Renews")
_SMALL_BUDGET_SECONDS = 3600
_AMOUNTS = ("budget", "used", "reserved", "available")


def run(arguments: Arguments) -> int:
    with Session() as session:
        found = session.ask(ListBalances(next(iter(arguments.operands), "").strip()), BalanceList)
    if "--json" in arguments:
        print(json.dumps({"accounts": list(map(_document, found.rows)), "qos": found.levels}))
        return 0
    print(_table(found.rows) if found.rows else "You have no account with a balance.")
    if found.levels:
        print(f"Service levels that you may ask for with -l qos=: {', '.join(found.levels)}")
    return 0


def _document(row: Balance) -> dict[str, object]:
    fields = asdict(row)
    amounts = {f"{name}_slot_seconds": fields.pop(name) for name in _AMOUNTS}
    return fields | amounts | {name: int(fields[name]) or None for name in ("since", "renews_at")}


def _table(rows: list[Balance]) -> str:
    cells = [_HEADINGS, *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for name, *rest in cells
    ]
    marked = " Your default account has a *." * any(row.default for row in rows)
    return "\n".join([*lines, f"Amounts are in slot-hours.{marked}"])


def _cells(row: Balance) -> tuple[str, ...]:
    amounts = (getattr(row, name) for name in _AMOUNTS)
    digits = 4 if row.budget and row.budget < _SMALL_BUDGET_SECONDS else 2
    times = row.since, row.renews_at
    return (
        row.account + "*" * row.default,
        *("-" if seconds is None else f"{seconds / 3600:.{digits}f}" for seconds in amounts),
        *(f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M}" if at else "-" for at in times),
    )
