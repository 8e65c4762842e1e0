# Alert rules for the metrics of `headrace consume --metrics-port` and `headrace health --prometheus`.
# Add this file to Prometheus's `rule_files`, and scrape each consumer in a job whose name starts with `headrace`.
groups:
  - name: headrace
    rules:
      - alert: HeadraceConsumerDown
        expr: up{job=~"headrace.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The consumer at {{ $labels.instance }} does not answer. Messages wait until it is started again.
      - alert: HeadraceServicesDown
        expr: max by (pipeline) (headrace_services_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} cannot reach its broker, archive or warehouse. `headrace health` says which."
      - alert: HeadraceBacklog
        expr: max by (pipeline) (headrace_backlog_oldest_seconds) > 900
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A message of {{ $labels.pipeline }} has waited over 15 minutes. The consumer is stopped or behind.
      - alert: HeadraceSlowWrites
        expr: histogram_quantile(0.99, sum by (pipeline, le) (rate(headrace_delay_seconds_bucket[10m]))) > 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Messages of {{ $labels.pipeline }} take over 5 minutes to be written.
      - alert: HeadraceRejections
        expr: >
          sum by (pipeline, reason) (rate(headrace_rejections_total[10m]))
          / on (pipeline) group_left sum by (pipeline) (rate(headrace_received_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} rejects over 5% of its messages for {{ $labels.reason }}. See `headrace dead-letters list`."
      - alert: HeadraceDeadLetters
        expr: max by (pipeline) (headrace_dead_letters_waiting) > 1000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1,000 dead letters of {{ $labels.pipeline }} wait. Redrive or purge them.
      - alert: HeadraceDayHeld
        expr: max by (pipeline) (headrace_held_days) > 0
        labels: {severity: critical}
        annotations:
          summary: A day of {{ $labels.pipeline }} failed its checks. `headrace status` says why.
      - alert: HeadraceDayOverdue
        expr: max by (pipeline) (headrace_overdue_days) > 0
        labels: {severity: warning}
        annotations:
          summary: A finished day of {{ $labels.pipeline }} has waited over a day. See that `headrace replay --pending` runs.
