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
