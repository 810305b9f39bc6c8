rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="holdfast", instance="a"}', values: '1 0x10' }
      - { series: 'holdfast_lost_total{instance="a"}', values: '0 0 1x10' }
      - { series: 'holdfast_store_errors_total{instance="a"}', values: '0 0+5x10' }
      - { series: 'holdfast_guard_refusals_total{route="POST /redeem", cause="blocked"}', values: '0 0 3x10' }
      - { series: 'holdfast_last_success_timestamp_seconds{name="nightly"}', values: '-93400x10' }
      - { series: 'holdfast_guard_refusals_total{route="POST /redeem", cause="busy"}', values: '0+9x10' }
    alert_rule_test:
      - { eval_time: 1m, alertname: HoldfastDown, exp_alerts: [] }
      - eval_time: 9m
        alertname: HoldfastDown
        exp_alerts:
          - exp_labels: {"job": "holdfast", "instance": "a"}
            exp_annotations: { summary: "a does not answer." }
      - { eval_time: 1m, alertname: HoldfastLeaseLost, exp_alerts: [] }
      - eval_time: 9m
        alertname: HoldfastLeaseLost
        exp_alerts:
          - exp_labels: {"instance": "a"}
            exp_annotations: { summary: "A lock on a ended under its holder, so work may have overlapped." }
      - { eval_time: 1m, alertname: HoldfastStoreFailing, exp_alerts: [] }
      - eval_time: 9m
        alertname: HoldfastStoreFailing
        exp_alerts:
          - exp_labels: {"instance": "a"}
            exp_annotations: { summary: "Requests from a to the store keep failing. Run holdfast doctor." }
      - { eval_time: 1m, alertname: HoldfastGuardTurnsCustomersAway, exp_alerts: [] }
      - eval_time: 9m
        alertname: HoldfastGuardTurnsCustomersAway
        exp_alerts:
          - exp_labels: {"route": "POST /redeem", "cause": "blocked"}
            exp_annotations: { summary: "POST /redeem refuses requests as blocked." }
      - { eval_time: 1m, alertname: HoldfastJobOverdue, exp_alerts: [] }
      - eval_time: 9m
        alertname: HoldfastJobOverdue
        exp_alerts:
          - exp_labels: {"name": "nightly"}
            exp_annotations: { summary: "nightly has not succeeded for 26 hours." }
