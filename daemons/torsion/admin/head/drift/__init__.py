"""`torsion diff`: finds where the inventory and the live server disagree, and why."""
