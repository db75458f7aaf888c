---
# scripts/generate_ansible_docs.py writes this. Do not edit it by hand.
argument_specs:
  main:
    short_description: Apply the inventory's nodes, queues and server attributes
    options:
      pbs_np:
        type: int
        description: 'The number of job slots. C(np) means the same. Default: required on a
          node.'
      pbs_gpus:
        type: int
        default: 0
        description: The number of GPUs. A node hands out only those that pbs_mom finds.
          C(gpus) means the same.
      pbs_properties:
        type: list
        description: Labels that a job can ask for with C(-l nodes=1:LABEL). C(properties)
          means the same.
      pbs_resources_available:
        type: dict
        description: 'What the node has of each of C(pbs_resources), such as C({scratch: 2tb,
          switch: s1}).'
      pbs_node_attributes:
        type: dict
        description: 'Which jobs the node takes: its C(queue), C(sharing), C(max_running) and
          C(no_multinode_jobs). See Node.'
      pbs_aliases:
        type: list
        description: Further names of the host. List the host's own C(hostname) here if it
          differs from its name in the inventory.
      pbs_queues:
        type: raw
        description: 'The queues, each with its attributes. See Queues and the server. Default:
          C(batch), with no limits.'
      pbs_resources:
        type: raw
        description: 'The resources that the site defines, such as C({scratch: {type: size,
          flag: nh}}).'
      pbs_accounts:
        type: raw
        description: 'The accounts and their members, such as C({chem: {users: [ana], groups:
          [lab]}}).'
      pbs_qos:
        type: raw
        description: 'The service levels, such as C({high: {priority: 5, cost_factor: 2}}).'
      pbs_reservations:
        type: raw
        description: 'The standing reservations, such as C({class: {days: tue, nodes: lab, groups:
          students}}).'
      pbs_server_attributes:
        type: dict
        description: 'Any attributes of the server or the scheduler. Default: C(scheduling:
          true).'
      pbs_default_queue:
        type: str
        description: 'The queue for jobs that name none. Default: the first queue.'
      pbs_managers:
        type: list
        description: The users with a manager's rights. Write C(user@host), or C(user) for
          that user on the head. A user may be C(carol@ad.example.com) or C(AD\carol); see
          Access lists.
      pbs_operators:
        type: list
        description: The users with an operator's rights, written as in C(pbs_managers).
      pbs_domain:
        type: str
        description: A DNS domain. Each host gets the alias C(NAME.DOMAIN).
      pbs_accounting_keep_days:
        type: int
        description: 'How many days the server keeps its accounting files. Default: all are
          kept.'
      torsion_heads:
        type: dict
        required: true
        description: The heads that take part, and the one to act through. The role
          inventory sets this fact.
