"""`torsion packages`: packs the code that hosts run into self-extracting shell scripts."""
