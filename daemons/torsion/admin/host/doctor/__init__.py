"""`torsion doctor`: gathers facts on each host, and then checks them without any I/O."""
