"""`torsion report`: who used the cluster, how long they waited, and how well they used it."""
