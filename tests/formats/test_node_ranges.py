from torsion.formats.node_ranges import expand_nodes


def test_a_list_as_sinfo_prints_it_needs_no_bracket():
    assert expand_nodes(["n1,gpu2", "n[3-4],gpu5"]) == ["n1", "gpu2", "n3", "n4", "gpu5"]


def test_the_slots_of_one_node_stay_together():
    assert expand_nodes(["n1/0,2", "n2:ppn=4", ""]) == ["n1/0,2", "n2:ppn=4", ""]
