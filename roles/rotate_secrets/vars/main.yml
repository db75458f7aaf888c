---
rotate_secrets_advice: >-
  this run does not reach them there, and would cut them off. Reach or drain those nodes, or add
  `-e torsion_force=true`
