"""`torsion doctor`: gather facts on each host, then judge them without any I/O."""
