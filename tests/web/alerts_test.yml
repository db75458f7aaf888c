---
rule_files: [../../examples/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="torsion"}', values: 1+0x10 0+0x80}
      - {series: torsion_scheduler_up, values: 1+0x10 0+0x80}
      - {series: 'torsion_nodes{state="down"}', values: 0+0x10 2+0x80}
      - {series: 'torsion_cores{state="busy"}', values: 4+0x10 0+0x80}
      - {series: 'torsion_jobs{queue="batch",state="queued"}', values: 3+0x90}
      - {series: 'torsion_queue_started{queue="batch"}', values: 1+0x10 0+0x80}
      - {series: 'torsion_node_gpus{node="a",state="out_of_service"}', values: 0+0x10 1+0x80}
      - {series: 'torsion_node_gpus{node="b",state="out_of_service"}', values: 4+0x90}
      - {series: 'torsion_node_in_service{node="a"}', values: 1+0x90}
      - {series: 'torsion_node_in_service{node="b"}', values: 0+0x90}
      - {series: 'torsion_queue_longest_wait_seconds{queue="batch"}', values: 258000+60x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples: [{labels: "{}", value: 7}]
