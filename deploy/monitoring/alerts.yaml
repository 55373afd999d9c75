# Prometheus rules for a job named countersign. Replicas share one ledger, so its gauges are taken once for the job.
groups:
  - name: countersign
    rules:
      # Most are found in the ERP within seconds. One that is not needs a person.
      - alert: CountersignUnknownWrites
        expr: max by (job) (countersign_unknown_writes) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Writes of unknown outcome have stood for five minutes. Run `countersign calls list`, and look for each in the ERP.

      - alert: CountersignPartialWrites
        expr: max by (job) (countersign_partial_writes) > 0
        labels: {severity: critical}
        annotations:
          summary: Part of a write stands in the ERP. Run `countersign calls list`.

      - alert: CountersignLateOutcomes
        expr: sum by (job) (increase(countersign_late_outcomes_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: A call finished after it had been settled. The server's log has the call id. Look in the ERP for a duplicate.

      # A rolling deployment of a new policy differs for a while.
      - alert: CountersignPolicyMismatch
        expr: max by (job) (countersign_policy_mismatch) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Replicas enforce different policy revisions. The server's log has each one's host.

      - alert: CountersignPolicyErrors
        expr: sum by (job) (increase(countersign_policy_errors_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Policy fails, so calls are refused. The server's log has the rule and the call id.

      # Either records are not being sealed, or requests are waiting and nothing is recorded.
      - alert: CountersignLogStalled
        expr: |
          max by (job) (
            (countersign_audit_records > countersign_audit_sealed_records and changes(countersign_audit_sealed_records[5m]) == 0)
            or (min_over_time(countersign_requests_in_flight[5m]) > 0 and changes(countersign_audit_records[5m]) == 0)
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The audit log has stalled. Look at the disk or the database, and run `countersign audit verify`.

      - alert: CountersignLedgerUnwritable
        expr: countersign_ledger_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The ledger cannot be written, so every call is refused.

      # A ledger that hangs fails the scrape too.
      - alert: CountersignDown
        expr: up{job="countersign"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The server gives no metrics, so no other alert can fire for it.

      - alert: CountersignCheckpointsUndelivered
        expr: sum by (job) (increase(countersign_checkpoint_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Checkpoints do not reach their witness, so new records have none.

      - alert: CountersignShedding
        expr: sum by (job) (rate(countersign_turned_away_total{reason="busy"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The server is at its capacity, and refuses requests.

      - alert: CountersignRedisAway
        expr: countersign_redis_away == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: This replica applies the rate limits by itself. Budgets still hold.

      - alert: CountersignReloadFailed
        expr: countersign_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The files have a fault, and the server would not start on them. Run `countersign check`.

      - alert: CountersignCertificateExpiring
        expr: countersign_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: The server's certificate expires within a week.
