"""The developers' pages send a reader only to files that exist."""

import re

import pytest

from tests.support.paths import CHECKOUT


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_every_path_that_a_page_names_exists(page):
    text = (CHECKOUT / "docs/developers" / page).read_text()
    paths = re.findall(r"`(\w+/(?:[\w/]+(?:/|\.\w+))?)`", text)
    roots = (CHECKOUT, CHECKOUT / "daemons/torsion")
    assert len(paths) > 20
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
