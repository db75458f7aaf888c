---
# For a scrape job named torsion; docs/operators/monitoring.md has one.
groups:
  - name: torsion
    rules:
      - alert: TorsionUnreachable
        expr: up{job="torsion"} == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The cluster does not answer, or the token has expired. Run `torsion doctor`.
      - alert: TorsionSchedulerDown
        expr: torsion_scheduler_up == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No job can start, since pbs_sched is not running.
      - alert: TorsionNodesDown
        expr: torsion_nodes{state="down"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Nodes down: {{ $value }}. `pbsnodes -ln` says why."
      - alert: TorsionJobsWaitOnAnIdleCluster
        expr: >-
          sum without (queue, state) (torsion_jobs{state="queued"}) > 0
          and sum without (state) (torsion_cores{state="busy"}) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Jobs wait although nothing runs. `torsion why JOB` says why.
      - alert: TorsionQueueStopped
        expr: torsion_queue_started == 0 and ignoring (state) torsion_jobs{state="queued"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Jobs wait in the stopped queue {{ $labels.queue }}. `qstart` starts it."
      - alert: TorsionGpuOut
        expr: >-
          torsion_node_gpus{state="out_of_service"} > 0
          and ignoring (state) torsion_node_in_service == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A GPU has failed or is missing. `pbsnodes {{ $labels.node }}` says why."
      - alert: TorsionJobWaitsForDays
        expr: torsion_queue_longest_wait_seconds > 3 * 86400
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "A job has waited over three days in {{ $labels.queue }}. `torsion why` says why."
