---
# The playbook whose options are accepted. One that imports another names itself here too.
inventory_playbook: check
