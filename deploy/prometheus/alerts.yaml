groups:
  - name: holdfast
    rules:
      - alert: HoldfastDown
        expr: up{job=~"holdfast.*"} == 0
        for: 2m
        annotations: { summary: "{{ $labels.instance }} does not answer." }
      - alert: HoldfastLeaseLost
        expr: sum by (instance) (increase(holdfast_lost_total[10m])) > 0
        annotations: { summary: "A lock on {{ $labels.instance }} ended under its holder, so work may have overlapped." }
      - alert: HoldfastStoreFailing
        expr: sum by (instance) (rate(holdfast_store_errors_total[2m])) > 0
        for: 5m
        annotations: { summary: "Requests from {{ $labels.instance }} to the store keep failing. Run holdfast doctor." }
      - alert: HoldfastGuardTurnsCustomersAway
        expr: sum by (route, cause) (increase(holdfast_guard_refusals_total{cause=~"blocked|overloaded|unavailable|unknown-outcome"}[10m])) > 0
        annotations: { summary: "{{ $labels.route }} refuses requests as {{ $labels.cause }}." }
      - alert: HoldfastJobOverdue
        expr: time() - max by (name) (holdfast_last_success_timestamp_seconds) > 26 * 3600
        annotations: { summary: "{{ $labels.name }} has not succeeded for 26 hours." }
