---
upgrade_roles: >-
  {{ ['base', 'retention', 'ssh']
     + (['redis', 'server', 'scheduler'] if torsion_host.serves else []) + ['client']
     + (['mom'] if torsion_host.computes else []) + (['web'] if torsion_host.serves else []) }}
# A head that is no node is tested through one that has room, if any has.
upgrade_tested: >-
  {{ ansible_play_batch | select('in', upgrade_before.working)
     or (upgrade_before.free + upgrade_before.working)[:1 if torsion_host.serves else 0] }}
upgrade_lost_a_head: >-
  {{ torsion_heads.available | map('extract', hostvars) | rejectattr('upgrade_stayed', 'defined') | list | length > 0 }}
upgrade_failed: >-
  {{ ansible_play_batch | map('extract', hostvars) | selectattr('upgrade_failure', 'defined')
     | map(attribute='inventory_hostname') | list }}
