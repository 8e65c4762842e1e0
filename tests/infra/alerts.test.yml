# `make test-alerts` runs these with promtool.
rule_files: [../../infra/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a consumer that stops alerts, and a restart does not
    interval: 1m
    input_series:
      - {series: 'up{job="headrace", instance="a:9090"}', values: 1x10 0x30}
      - {series: 'up{job="headrace", instance="b:9090"}', values: 1x10 0 0 1x30}
      - {series: 'up{job="other", instance="c:9090"}', values: 0x40}
    alert_rule_test:
      - {alertname: HeadraceConsumerDown, eval_time: 12m, exp_alerts: []}
      - alertname: HeadraceConsumerDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: "headrace", instance: "a:9090", severity: "critical"}
            exp_annotations:
              summary: The consumer at a:9090 does not answer. Messages wait until it is started again.
  - name: an outage alerts once it lasts
    interval: 1m
    input_series:
      - {series: 'headrace_services_up{pipeline="orders"}', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: HeadraceServicesDown, eval_time: 12m, exp_alerts: []}
      - alertname: HeadraceServicesDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: "orders", severity: "critical"}
            exp_annotations:
              summary: orders cannot reach its broker, archive or warehouse. `headrace health` says which.
  - name: two consumers of a growing backlog give one alert
    interval: 1m
    input_series:
      - {series: 'headrace_backlog_oldest_seconds{pipeline="orders", instance="a"}', values: 0+60x30}
      - {series: 'headrace_backlog_oldest_seconds{pipeline="orders", instance="b"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: HeadraceBacklog, eval_time: 15m, exp_alerts: []}
      - alertname: HeadraceBacklog
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: "orders", severity: "critical"}
            exp_annotations:
              summary: A message of orders has waited over 15 minutes. The consumer is stopped or behind.
  - name: slow writes alert, and quick ones do not
    interval: 1m
    input_series:
      - {series: 'headrace_delay_seconds_bucket{pipeline="orders", le="300.0"}', values: 0+100x20 2000x40}
      - {series: 'headrace_delay_seconds_bucket{pipeline="orders", le="900.0"}', values: 0+100x60}
      - {series: 'headrace_delay_seconds_bucket{pipeline="orders", le="+Inf"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: HeadraceSlowWrites, eval_time: 20m, exp_alerts: []}
      - alertname: HeadraceSlowWrites
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: "orders", severity: "warning"}
            exp_annotations:
              summary: Messages of orders take over 5 minutes to be written.
  - name: only the common reason alerts
    interval: 1m
    input_series:
      - {series: 'headrace_received_total{pipeline="orders"}', values: 0+100x60}
      - {series: 'headrace_rejections_total{pipeline="orders", reason="not_json"}', values: 0+1x60}
      - {series: 'headrace_rejections_total{pipeline="orders", reason="column:total"}', values: 0x20 0+50x40}
    alert_rule_test:
      - {alertname: HeadraceRejections, eval_time: 20m, exp_alerts: []}
      - alertname: HeadraceRejections
        eval_time: 40m
        exp_alerts:
          - exp_labels: {pipeline: "orders", reason: "column:total", severity: "warning"}
            exp_annotations:
              summary: orders rejects over 5% of its messages for column:total. See `headrace dead-letters list`.
  - name: a pile of dead letters alerts
    interval: 1m
    input_series:
      - {series: 'headrace_dead_letters_waiting{pipeline="orders"}', values: 3x20 5000x40}
    alert_rule_test:
      - {alertname: HeadraceDeadLetters, eval_time: 20m, exp_alerts: []}
      - alertname: HeadraceDeadLetters
        eval_time: 40m
        exp_alerts:
          - exp_labels: {pipeline: "orders", severity: "warning"}
            exp_annotations:
              summary: Over 1,000 dead letters of orders wait. Redrive or purge them.
  - name: a held day alerts at once
    interval: 1m
    input_series:
      - {series: 'headrace_held_days{pipeline="orders"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: HeadraceDayHeld, eval_time: 10m, exp_alerts: []}
      - alertname: HeadraceDayHeld
        eval_time: 11m
        exp_alerts:
          - exp_labels: {pipeline: "orders", severity: "critical"}
            exp_annotations:
              summary: A day of orders failed its checks. `headrace status` says why.
  - name: an overdue day alerts, and a pending one does not
    interval: 1m
    input_series:
      - {series: 'headrace_pending_days{pipeline="orders"}', values: 2x20}
      - {series: 'headrace_overdue_days{pipeline="orders"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: HeadraceDayOverdue, eval_time: 10m, exp_alerts: []}
      - alertname: HeadraceDayOverdue
        eval_time: 11m
        exp_alerts:
          - exp_labels: {pipeline: "orders", severity: "warning"}
            exp_annotations:
              summary: A finished day of orders has waited over a day. See that `headrace replay --pending` runs.
