# Prometheus rules. docs/operations.md says what to do about each. They assume one deployment to a
# `job`, and that the name of the job that scrapes the workers contains "handrail".
groups:
  - name: handrail
    rules:
      - alert: HandrailNoWorker
        expr: max by (job) (handrail_ready) == 0 or absent(handrail_ready)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No worker is ready, so nothing is being decided.

      - alert: HandrailWorkerNotReady
        expr: handrail_ready == 0 or up{job=~".*handrail.*"} == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is down, waiting for Kafka, or still recovering."

      - alert: HandrailWorkerRestarting
        expr: changes(process_start_time_seconds{job=~".*handrail.*"}[30m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."

      - alert: HandrailFallingBehind
        expr: sum by (job) (handrail_lag_records) > 10000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanize }} records are waiting for a worker."

      - alert: HandrailSlowDecisions
        expr: histogram_quantile(0.99, sum by (job, le) (rate(handrail_decision_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than one decision in a hundred takes over a second.

      - alert: HandrailEventsExpired
        expr: sum by (job, topic) (increase(handrail_expired_records_total[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: Kafka deleted records of {{ $labels.topic }} before a worker had read them.

      - alert: HandrailDeadLetters
        expr: sum by (job, cause) (increase(handrail_dead_letters_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Records got no decision ({{ $labels.cause }}).

      - alert: HandrailLeasesUnavailable
        expr: sum by (job) (increase(handrail_decisions_total{reason="leases_unavailable"}[2m])) > 0 and min by (job) (handrail_leases_ready) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Calls that need an idempotency key or a lock are being blocked.

      - alert: HandrailRedisNotReady
        expr: handrail_leases_ready == 0 and handrail_ready == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot grant idempotency keys or locks."

      - alert: HandrailLeaseInDoubt
        expr: sum by (job) (increase(handrail_decisions_total{reason="in_doubt"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A call that never reported is blocking others, and needs a reviewer.

      - alert: HandrailChecksFailing
        expr: sum by (job, reason) (increase(handrail_decisions_total{reason=~"analysis_failed|judge_failed|rule_error"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Events are blocked because a check gave no answer ({{ $labels.reason }}).

      - alert: HandrailApprovalsTimingOut
        expr: sum by (job) (increase(handrail_decisions_total{reason="approval_timeout"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: Calls are blocked because no reviewer answered in time.

      - alert: HandrailInvalidTokens
        expr: sum by (job) (increase(handrail_decisions_total{reason="invalid_token"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: An expired, altered or unknown reviewer's token was presented.

      - alert: HandrailFreezeSurge
        expr: sum by (job) (increase(handrail_decisions_total{reason="drift"}[15m])) > 10 + 0.05 * sum by (job) (increase(handrail_decisions_total{verdict="allow"}[15m]))
        labels: { severity: warning }
        annotations:
          summary: Drift is freezing more than one session for every twenty events allowed.

      - alert: HandrailPoliciesDiffer
        expr: max by (job) (handrail_policy_revision) != min by (job) (handrail_policy_revision)
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Workers are running different revisions of the policy.
