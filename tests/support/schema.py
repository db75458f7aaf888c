"""Describes msgspec types as they are encoded, and compares two such descriptions.

A description has no name of a Python class or module, so both are free to change. It holds:

- "roots": a type for each name.
- "records": each record, under the first path of tags and encoded field names that leads to it.

A type maps each of its alternatives (`int`, `array`, `'queued'`, `<Halt>`) to the key of a record,
or to the list of the types that it contains.
"""

import msgspec
from msgspec import inspect

REQUIRED = "required"
_ARRAYS = inspect.ListType, inspect.VarTupleType, inspect.SetType, inspect.FrozenSetType
_SCALARS = {
    inspect.AnyType: "any",
    inspect.BoolType: "bool",
    inspect.BytesType: "bytes",
    inspect.FloatType: "float",
    inspect.IntType: "int",
    inspect.NoneType: "null",
    inspect.RawType: "any",
    inspect.StrType: "str",
}


def describe(roots):
    """`roots` maps names to types."""
    keys, records = {}, {}

    def record(kind, path):
        if kind.cls not in keys:
            keys[kind.cls] = path
            fields = {}
            records[path] = {"form": _form(kind), "fields": fields}
            for field in kind.fields:
                name = str(len(fields)) if kind.array_like else field.encode_name
                fields[name] = [_default(field), alternatives(field.type, f"{path}.{name}")]
        return keys[kind.cls]

    def containing(label, kinds, path):
        return {label: [alternatives(each, f"{path}[{n}]") for n, each in enumerate(kinds)]}

    def alternatives(kind, path):
        match kind:
            case inspect.Metadata():
                return alternatives(kind.type, path)
            case inspect.UnionType():
                members = (alternatives(each, path) for each in kind.types)
                return {label: inner for member in members for label, inner in member.items()}
            case inspect.StructType(tag=None):
                return {"record": record(kind, path)}
            case inspect.StructType():
                return {f"<{kind.tag}>": record(kind, f"{path}<{kind.tag}>")}
            case inspect.EnumType():
                return {repr(member.value): [] for member in kind.cls}
            case inspect.LiteralType():
                return {repr(value): [] for value in kind.values}
            case inspect.DictType():
                return containing(f"map{_bounds(kind)}", (kind.key_type, kind.value_type), path)
            case inspect.TupleType():
                return containing(f"array of {len(kind.item_types)}", kind.item_types, path)
            case _ if isinstance(kind, _ARRAYS):
                return containing(f"array{_bounds(kind)}", (kind.item_type,), path)
        assert type(kind) in _SCALARS, f"{path} is {kind}, which {__name__} has yet to describe"
        return {_SCALARS[type(kind)] + _bounds(kind): []}

    described = {name: alternatives(inspect.type_info(root), name) for name, root in roots.items()}
    return {"roots": described, "records": records}


def _form(kind):
    traits = {
        "array" if kind.array_like else "map": True,
        f"tagged in {kind.tag_field!r}": kind.tag is not None,
        "closed": kind.forbid_unknown_fields,
    }
    return [trait for trait, holds in traits.items() if holds]


def _bounds(kind):
    """The constraints of `msgspec.Meta`, outside which a value is refused."""
    given = msgspec.structs.asdict(kind).items()
    return "".join(
        f" {name}={value}" for name, value in given if isinstance(value, float | int | str)
    )


def _default(field):
    if field.required:
        return REQUIRED
    value = field.default_factory() if field.default is inspect.NODEFAULT else field.default
    return msgspec.json.encode(value, order="sorted").decode()


def clashes(old, new, guarded=(), open_paths=()):
    """What one of the two releases would refuse or misread, each as a sentence.

    `guarded` has pairs of a path and an alternative that `new` may add there. A record that several
    paths lead to goes by its key in `old`, as in the sentences. Any message may be added at one of
    the `open_paths`.
    """
    compared = set()

    def of_types(before, after, path):
        for label, inner in before.items():
            if label not in after:
                yield f"{path} no longer takes {label}"
            elif isinstance(inner, str):
                yield from of_records(inner, after[label])
            else:
                for n, pair in enumerate(zip(inner, after[label], strict=True)):
                    yield from of_types(*pair, f"{path}[{n}]")
        for label in after:
            is_open = path in open_paths and label.startswith("<")
            if label not in before and (path, label) not in guarded and not is_open:
                yield f"{path} may hold {label}, which the old release cannot read"

    def of_records(path, new_key):
        if (path, new_key) in compared:
            return
        compared.add((path, new_key))
        before, after = old["records"][path], new["records"][new_key]
        if before["form"] != after["form"]:
            yield f"{path} had the form {before['form']}, and has {after['form']}"
        for name, (default, kind) in before["fields"].items():
            if name not in after["fields"]:
                yield f"{path}.{name} is gone"
                continue
            new_default, new_kind = after["fields"][name]
            if new_default != default:
                yield f"{path}.{name} had the default {default}, and has {new_default}"
            yield from of_types(kind, new_kind, f"{path}.{name}")
        for name, (default, _) in after["fields"].items():
            if name in before["fields"]:
                continue
            if default == REQUIRED:
                yield f"{path}.{name} is new and has no default"
            elif "closed" in before["form"]:
                yield f"{path}.{name} is new, and the old release refuses unknown fields"

    for name, kind in old["roots"].items():
        if name in new["roots"]:
            yield from of_types(kind, new["roots"][name], name)
        else:
            yield f"{name} is gone"
