"""Fuzzes each target with atheris. `make fuzz` runs this."""

import argparse
import re
import subprocess
import sys
import traceback
from contextlib import redirect_stderr
from hashlib import sha256
from io import StringIO
from pathlib import Path

import atheris

from tests.fuzz import packets

with (
    redirect_stderr(StringIO()),  # which gets a line for each module
    atheris.instrument_imports(include=["torsion"], enable_loader_override=False),
):
    from tests.fuzz.seeds import SEEDS
    from tests.fuzz.targets import TARGETS, authd

    authd()  # This imports the commands, so that they are instrumented too.

WORK = Path(".venv/fuzz")
_LONGEST_INPUT = 8192
_PACKED = ("requests", "job_socket")


def fuzz(name, seconds):
    """Goes on after a crash, and keeps the first input for each place that raises."""
    corpus, seen = WORK / name, set()
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in SEEDS[name]:
        (corpus / sha256(seed).hexdigest()).write_bytes(seed)

    def attempt(data):
        try:
            TARGETS[name](data)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
            if place not in seen:
                seen.add(place)
                (path := WORK / f"crash-{name}-{place}").write_bytes(data)
                print(f"{path}: {str(error)[:200]!a}", flush=True)

    def mutate(data, most, seed):
        changed = packets.changed(data, seed, lambda old: atheris.Mutate(old, len(old) + 16))
        return changed[:most]

    flags = f"-max_total_time={seconds} -max_len={_LONGEST_INPUT} -timeout=60 -print_final_stats=1"
    options = {"custom_mutator": mutate} if name in _PACKED else {}
    argv = [sys.argv[0], *flags.split(), f"-artifact_prefix={WORK}/{name}-", str(corpus)]
    atheris.Setup(argv, attempt, **options)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--here", action="store_true", help="one target, with libFuzzer's output")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)}; choose among {', '.join(TARGETS)}")
    if options.here:
        fuzz(options.targets[0], options.seconds)
    failed = False
    for name in options.targets or TARGETS:  # libFuzzer ends its process, so each gets one
        argv = [sys.executable, "-m", "tests.fuzz", "--here", f"--seconds={options.seconds}", name]
        run = subprocess.run(argv, capture_output=True, text=True, errors="replace")
        tried = re.search(r"number_of_executed_units: *(\d+)", run.stderr)
        print(f"{name}: {int(tried[1]) if tried else 0:,} inputs", flush=True)
        print(run.stdout + (run.stderr[-3000:] if run.returncode else ""), end="", flush=True)
        failed |= bool(run.returncode or run.stdout)
    sys.exit(failed)


main()
