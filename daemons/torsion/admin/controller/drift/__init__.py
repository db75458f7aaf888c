"""The controller's side of `torsion diff`, and `torsion capture`, which both need Ansible."""
