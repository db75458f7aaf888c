---
redis_account: "{{ torsion_distribution.redis_account }}"
redis_units: "{{ ['torsion-redis'] + (['torsion-sentinel'] if torsion_cluster.replicated else []) }}"
