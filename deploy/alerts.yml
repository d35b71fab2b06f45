# Prometheus rules. Each one's description says what to do. They assume one deployment to a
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
          description: >-
            Read a worker's log, and run `handrail doctor`.

      - alert: HandrailWorkerNotReady
        expr: handrail_ready == 0 or up{job=~".*handrail.*"} == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is down, waiting for Kafka, or still recovering."
          description: >-
            Read its log, and check its memory limit. An empty data folder takes time to refill.

      - alert: HandrailWorkerRestarting
        expr: changes(process_start_time_seconds{job=~".*handrail.*"}[30m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."
          description: >-
            Read its log, and check its memory limit. An empty data folder takes time to refill.

      - alert: HandrailFallingBehind
        expr: sum by (job) (handrail_lag_records) > 10000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanize }} records are waiting for a worker."
          description: >-
            Add workers. Lag on a single partition means that one session is flooding it.

      - alert: HandrailSlowDecisions
        expr: histogram_quantile(0.99, sum by (job, le) (rate(handrail_decision_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than one decision in a hundred takes over a second.
          description: >-
            Check CPU, the brokers' latency, and very long texts.

      - alert: HandrailEventsExpired
        expr: sum by (job, topic) (increase(handrail_expired_records_total[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: Kafka deleted records of {{ $labels.topic }} before a worker had read them.
          description: >-
            Raise the topic's retention. Lost results leave leases in doubt, so run `handrail
            leases rebuild`.

      - alert: HandrailDeadLetters
        expr: sum by (job, cause) (increase(handrail_dead_letters_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Records got no decision ({{ $labels.cause }}).
          description: >-
            Find the cause (docs/events.md), and mend the producer.

      - alert: HandrailLeasesUnavailable
        expr: sum by (job) (increase(handrail_decisions_total{reason="leases_unavailable"}[2m])) > 0 and min by (job) (handrail_leases_ready) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Calls that need an idempotency key or a lock are being blocked.
          description: >-
            Read the workers' log. Let a rebuild (docs/redis.md) finish.

      - alert: HandrailRedisNotReady
        expr: handrail_leases_ready == 0 and handrail_ready == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot grant idempotency keys or locks."
          description: >-
            Read the log. Remove this rule if you have no Redis.

      - alert: HandrailLeaseInDoubt
        expr: sum by (job) (increase(handrail_decisions_total{reason="in_doubt"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A call that never reported is blocking others, and needs a reviewer.
          description: >-
            Settle the call (docs/approvals.md).

      - alert: HandrailChecksFailing
        expr: sum by (job, reason) (increase(handrail_decisions_total{reason=~"analysis_failed|judge_failed|rule_error"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Events are blocked because a check gave no answer ({{ $labels.reason }}).
          description: >-
            See `handrail tail --verdict block`. Mend the judge or condition, or raise the
            analysers' limits.

      - alert: HandrailApprovalsTimingOut
        expr: sum by (job) (increase(handrail_decisions_total{reason="approval_timeout"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: Calls are blocked because no reviewer answered in time.
          description: >-
            Find a reviewer, or raise `timeouts.approval_seconds`.

      - alert: HandrailInvalidTokens
        expr: sum by (job) (increase(handrail_decisions_total{reason="invalid_token"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: An expired, altered or unknown reviewer's token was presented.
          description: >-
            Suspect an unfinished rotation or a wrong clock, then a forgery.

      - alert: HandrailFreezeSurge
        expr: sum by (job) (increase(handrail_decisions_total{reason="drift"}[15m])) > 10 + 0.05 * sum by (job) (increase(handrail_decisions_total{verdict="allow"}[15m]))
        labels: { severity: warning }
        annotations:
          summary: Drift is freezing more than one session for every twenty events allowed.
          description: >-
            Use `handrail show` to look for a drifting prompt or too strict a rule.

      - alert: HandrailPoliciesDiffer
        expr: max by (job) (handrail_policy_revision) != min by (job) (handrail_policy_revision)
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Workers are running different revisions of the policy.
          description: >-
            Finish the roll-out.
