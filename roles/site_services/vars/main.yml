---
site_services_missing: "{{ torsion_preflight.services.missing_packages }}"
