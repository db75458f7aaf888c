"""Reads --dependency, --constraint and --licenses into the core's own syntax for each."""

import re
from itertools import product

from torsion.formats.slurm import ids
from torsion.formats.slurm.errors import SlurmError
from torsion.model.job.ids import JobRef

FAILED = "Batch job submission failed: "
BAD_DEPENDENCY = "Job dependency problem"
BAD_FEATURE = "Invalid feature specification"
BAD_LICENCE = "Invalid license specification"
KINDS = {"after": "afterleaving"} | {
    kind: kind for kind in ("afterany", "afterok", "afternotok", "aftercorr")
}
_NAME = r"\w[\w.-]*"
_MOST_CLAUSES = 64


def dependency(text: str) -> tuple[str, bool]:
    """Returns the text for `depend`, and whether any one of its conditions is enough."""
    if "?" in text and "," in text:
        raise _bad_dependency("join all conditions with commas, or all with question marks")
    terms, kind = [], "afterany"
    for clause in filter(None, re.split("[,?]", text.replace(" ", ""))):
        words = clause.split(":")
        if clause.lower() == "singleton":
            terms.append("singleton")
            continue
        if clause == "0" or clause.lower() == "none":
            continue
        if not words[0][:1].isdigit():
            kind = words.pop(0).lower()
        if kind not in KINDS:
            raise _bad_dependency(f"'{kind[:40]}' is not singleton or one of {', '.join(KINDS)}")
        if not any(words):
            raise _bad_dependency(f"{kind} names no job; is a shell variable empty?")
        terms += (f"{KINDS[kind]}:{job}" for word in words if word for job in _jobs(kind, word))
    return ",".join(terms), "?" in text


def _jobs(kind: str, word: str) -> list[str]:
    name, plus, minutes = word.partition("+")
    try:
        job = ids.parse(name)
    except ValueError:
        raise _bad_dependency(f"'{word[:60]}' is not a job's id; use sbatch --parsable") from None
    if plus and not (kind == "after" and re.fullmatch("[0-9]{1,7}", minutes)):
        raise _bad_dependency(f"in '{word[:60]}', only after takes +MINUTES")
    if job.members and len(job.members) > 1:
        raise _bad_dependency(f"in '{word[:60]}', name one task or the whole array")
    ref = JobRef(job.number, job.member, job.member is not None).full("")
    return [f"{ref}+{int(minutes) * 60}" if plus else ref]


def _bad_dependency(cause: str) -> SlurmError:
    return SlurmError(FAILED + BAD_DEPENDENCY, cause)


def features(text: str) -> str:
    """Returns `a|b:c` for `(a|b)&c`. As in Slurm, operators apply from left to right."""
    shown, text = f"--constraint={text[:60]}", text.replace(" ", "").replace(",", "&")
    if re.search(r"\*|\[.*\|", text[:4096]):
        cause = "counts and matching alternatives are not supported; name features, with & and |"
        raise SlurmError(FAILED + BAD_FEATURE, f"{shown}: {cause}")
    try:
        clauses = _clauses(text.removeprefix("[").removesuffix("]"))
    except ValueError as error:
        raise SlurmError(FAILED + BAD_FEATURE, f"{shown}: {error}") from None
    return ":".join("|".join(dict.fromkeys(clause)) for clause in clauses)


def _clauses(text: str) -> list[list[str]]:
    """Returns lists of names, such that a node needs one name from each."""
    operand = rf"(?:{_NAME}|\({_NAME}(?:[&|]{_NAME})*\))"
    if len(text) > 4096 or not re.fullmatch(rf"{operand}(?:[&|]{operand})*", text, re.ASCII):
        raise ValueError("write features joined by & and |, with at most one level of parentheses")
    clauses: list[list[str]] = []
    for operator, word in re.findall(rf"([&|]?)({operand})", text):
        own = _clauses(word[1:-1]) if word[0] == "(" else [[word]]
        if len(clauses) * len(own) > _MOST_CLAUSES:
            raise ValueError("it has too many alternatives; give those nodes one feature")
        clauses = [a + b for a, b in product(clauses, own)] if operator == "|" else clauses + own
    return clauses


def licences(text: str) -> list[tuple[str, int]]:
    found = []
    for entry in filter(None, re.split("[,;]", text)):
        parts = re.fullmatch(rf"({_NAME})(?:@{_NAME})?(?:[:*]([0-9]{{1,9}}))?", entry, re.ASCII)
        if not parts:
            raise SlurmError(FAILED + BAD_LICENCE, f"'{entry[:60]}' is not NAME or NAME:COUNT")
        found.append((parts[1], int(parts[2] or 1)))
    return found
