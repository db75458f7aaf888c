"""The form of all that is sent or stored. As a script, it prints that of the Torsion it imports."""

import json

import msgspec
from msgspec import inspect

import torsion
from torsion.model.orders import Order, Report
from torsion.model.proposals import Advice, Inquiry
from torsion.model.replies import Reply
from torsion.model.requests import Request
from torsion.model.tables import ROW_TYPES

REQUIRED = "required"
# An older server refuses a request that it does not know, and says why.
_MAY_GROW = {"Request.body"}


def described():
    """By record and field: the default, and the types and enumerated values that may be in it."""
    records = {}

    def contents(kind):
        if isinstance(kind, inspect.StructType):
            if (name := kind.cls.__name__) not in records:
                records[name] = {}
                for position, field in enumerate(kind.fields):
                    key = str(position) if kind.array_like else field.encode_name
                    records[name][key] = [_default(field), sorted(contents(field.type))]
            return {name}
        if isinstance(kind, inspect.EnumType):
            return {repr(member.value) for member in kind.cls}
        inner = [*getattr(kind, "types", ()), *getattr(kind, "item_types", ())]
        inner += filter(None, (getattr(kind, f"{n}_type", None) for n in ("item", "key", "value")))
        return set().union(*map(contents, inner)) or {type(kind).__name__}

    for root in (Request, Reply, Order, Report, Advice, Inquiry, *ROW_TYPES.values()):
        contents(inspect.type_info(root))
    return records


def _default(field):
    if field.required:
        return REQUIRED
    value = field.default_factory() if field.default is inspect.NODEFAULT else field.default
    return msgspec.json.encode(value).decode()


def clashes(old, new):
    for record, fields in old.items():
        if record not in new:
            yield f"{record} is gone"
            continue
        for name, (default, contents) in fields.items():
            where = f"{record}.{name}"
            if name not in new[record]:
                yield f"{where} is gone"
                continue
            new_default, new_contents = new[record][name]
            if new_default != default:
                yield f"{where} had the default {default}, and has {new_default}"
            if lost := set(contents) - set(new_contents):
                yield f"{where} no longer takes {sorted(lost)}"
            if (added := set(new_contents) - set(contents)) and where not in _MAY_GROW:
                yield f"{where} may hold {sorted(added)}, which the old release cannot read"
        for name, (default, _) in new[record].items():
            if name not in fields and default == REQUIRED:
                yield f"{record}.{name} is new and has no default"


if __name__ == "__main__":
    print(json.dumps([torsion.__file__, described()]))
