import ast
from datetime import UTC
from pathlib import Path
from string import Formatter

import torsion
from torsion.formats.reasons import WORDINGS, sentence
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because


def reasons_in_the_source():
    for path in Path(torsion.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            name = getattr(node.func, "id", "") if isinstance(node, ast.Call) else ""
            makes_reason = name in ("because", "LaunchError")
            if makes_reason and ast.unparse(node.args[0]).startswith("ReasonKind."):
                kind = ReasonKind[node.args[0].attr]
                yield path.name, kind, {keyword.arg for keyword in node.keywords}


def test_every_reason_has_words_and_brings_the_figures_that_they_need():
    assert set(WORDINGS) == set(ReasonKind)
    found = list(reasons_in_the_source())
    assert len(found) > 100
    for file, kind, figures in found:
        needed = {field for _, field, _, _ in Formatter().parse(" ".join(WORDINGS[kind])) if field}
        assert None in figures or needed <= figures, f"{file}: {kind}"


def test_figures_are_shown_in_the_readers_zone_and_stay_text():
    reason = because("held", by="ana\x1b{job}", at=86400 * 4 + 3660, job=7)
    expected = r"Not Running: held by ana\x1b{job} on Mon Jan 05 at 01:01; release it with `qrls 7`"
    assert sentence(reason, UTC) == expected


def test_a_kind_from_a_later_version_is_still_readable():
    assert sentence(because("fan_failed", size_bytes=2048)) == "fan failed, size_bytes 2kb"
