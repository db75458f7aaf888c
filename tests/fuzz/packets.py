"""Changes one value of a MessagePack packet, since the decoder refuses most changes of bytes."""

import random
from contextlib import suppress

import msgspec

_NUMBERS = (0, 1, 2, -1, -2, 5, 999_999_999, 2**31, 2**63 - 1, 2**64 - 1, -(2**63))
_FLOATS = (0.0, -1.0, 1e-300, 1e18, 1e308, float("inf"), float("-inf"), float("nan"))
_TEXTS = ("", " ", "\0", "\n", "-1", "²", "٣", "9" * 5000, "nan", "{}", "%s", "@", "[", "..", "ß")


def changed(packet, seed, change_bytes):
    rng = random.Random(seed)
    if rng.random() < 0.9:
        with suppress(ValueError, TypeError, RecursionError, OverflowError, msgspec.MsgspecError):
            value = _changed(msgspec.msgpack.decode(packet), rng, change_bytes)
            return msgspec.msgpack.encode(value)
    return change_bytes(packet)


def _changed(value, rng, change_bytes):
    match value:
        case dict() if value:
            # Most of a request is in its body.
            key = "body" if "body" in value and rng.random() < 0.95 else rng.choice(list(value))
            if rng.random() < 0.05:
                return {name: each for name, each in value.items() if name != key}
            return value | {key: _changed(value[key], rng, change_bytes)}
        case list() if value:
            at = rng.randrange(len(value))
            other = _changed(value[at], rng, change_bytes)
            instead = rng.choice(([other], [other], [value[at], other], []))
            return [*value[:at], *instead, *value[at + 1 :]]
        case bool():
            return not value
        case int():
            return rng.choice(_NUMBERS)
        case float():
            return rng.choice(_FLOATS)
        case str() if rng.random() < 0.5:
            return rng.choice(_TEXTS)
        case str():
            return change_bytes(value.encode()).decode(errors="replace")
        case bytes():
            return change_bytes(value)
    return rng.choice((None, *_NUMBERS))
