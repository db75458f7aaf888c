---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Run trqauthd, through which the commands reach the server
    options:
      pbs_qsub_config:
        type: dict
        description: 'The lines of C(torque.cfg), such as C({SUBMITFILTER: /usr/local/sbin/filter}).'
