"""No module imports itself by way of others, not even from inside a function."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_no_modules_import_one_another_in_a_circle():
    graph = grimp.build_graph("torsion", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "torsion.bus.connection" in imports["torsion.bus.reconnect"]
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" is imported by ".join(error.args[1]))
