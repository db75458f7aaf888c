"""`torsion packages`: the code that hosts run, as self-extracting shell scripts."""
