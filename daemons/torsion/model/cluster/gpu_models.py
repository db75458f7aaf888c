"""The names by which a job can ask for a model of GPU."""

import re
from functools import lru_cache

_BRANDS = ("nvidia", "tesla", "geforce", "quadro", "amd", "radeon", "instinct")
_SERIES = ("rtx", "gtx", "rx")
_VARIANTS = ("ti", "super", "ada", "xt", "xtx")  # Each makes another product of the same number.


@lru_cache(maxsize=256)
def common_names(models: tuple[str, ...]) -> tuple[str, ...]:
    """A job gets any GPU of its node, so only a name that fits them all counts."""
    every = [_names(model) for model in models]
    return tuple(name for name in every[0] if all(name in x for x in every)) if every else ()


def _names(model: str) -> list[str]:
    """`NVIDIA A100-SXM4-80GB` is a100, a100-80gb, and its whole name with and without the brand."""
    card, is_slice, profile = model.lower().partition(" mig ")
    if is_slice:  # A job that asks for an a100 must not get a seventh of one.
        return [profile, *(f"{name}-{profile}" for name in _names(card)[:1])]
    whole = "_".join(re.findall(r"[\w.-]+", model.lower(), re.ASCII))
    words = [word for word in re.split("[_-]", whole) if word and word not in _BRANDS]
    at = next((n for n, word in enumerate(words) if re.search("[0-9]", word)), None)
    names = []
    if at is not None:
        number = words[at] + "".join(word for word in words[at + 1 :] if word in _VARIANTS)
        in_series = [words[at - 1] + number] if at and words[at - 1] in _SERIES else []
        names = [*in_series, number] if number[0].isdigit() else [number, *in_series]
        names += [f"{names[0]}-{w}" for w in words[at + 1 :] if re.fullmatch("[0-9]+gb", w)]
    return list(dict.fromkeys(filter(None, (*names, "-".join(words), whole))))
