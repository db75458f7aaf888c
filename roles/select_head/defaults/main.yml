---
# This decides how many heads must answer. See `ansible-doc torsion.cluster.select_head`.
select_head_purpose: operate
