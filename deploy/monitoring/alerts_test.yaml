# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a write that is soon found is no alert, and replicas make one alert
    interval: 1m
    input_series:
      - {series: 'countersign_unknown_writes{job="countersign", instance="a"}', values: 0 1 1 0 0 0 1+0x10}
      - {series: 'countersign_unknown_writes{job="countersign", instance="b"}', values: 0 1 1 0 0 0 1+0x10}
    alert_rule_test:
      - {alertname: CountersignUnknownWrites, eval_time: 2m}
      - {alertname: CountersignUnknownWrites, eval_time: 10m}
      - alertname: CountersignUnknownWrites
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: countersign, severity: critical}
            exp_annotations:
              summary: Writes of unknown outcome have stood for five minutes. Run `countersign calls list`, and look for each in the ERP.

  - name: a partial write alerts at once
    interval: 1m
    input_series:
      - {series: 'countersign_partial_writes{job="countersign", instance="a"}', values: 0 0 1}
    alert_rule_test:
      - {alertname: CountersignPartialWrites, eval_time: 1m}
      - alertname: CountersignPartialWrites
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: countersign, severity: critical}
            exp_annotations:
              summary: Part of a write stands in the ERP. Run `countersign calls list`.

  - name: one policy error alerts for ten minutes
    interval: 1m
    input_series:
      - {series: 'countersign_policy_errors_total{job="countersign", instance="a"}', values: 0 0 0 1+0x20}
    alert_rule_test:
      - {alertname: CountersignPolicyErrors, eval_time: 2m}
      - alertname: CountersignPolicyErrors
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: countersign, severity: critical}
            exp_annotations:
              summary: Policy fails, so calls are refused. The server's log has the rule and the call id.
      - {alertname: CountersignPolicyErrors, eval_time: 15m}

  - name: an idle log has not stalled
    interval: 1m
    input_series:
      - {series: 'countersign_audit_records{job="countersign", instance="a"}', values: 7+0x20}
      - {series: 'countersign_audit_sealed_records{job="countersign", instance="a"}', values: 7+0x20}
      - {series: 'countersign_requests_in_flight{job="countersign", instance="a"}', values: 0+0x20}
    alert_rule_test:
      - {alertname: CountersignLogStalled, eval_time: 20m}

  - name: nor has a busy one, whose seal is always a little behind
    interval: 1m
    input_series:
      - {series: 'countersign_audit_records{job="countersign", instance="a"}', values: 100+100x20}
      - {series: 'countersign_audit_sealed_records{job="countersign", instance="a"}', values: 90+100x20}
      - {series: 'countersign_requests_in_flight{job="countersign", instance="a"}', values: 9+0x20}
    alert_rule_test:
      - {alertname: CountersignLogStalled, eval_time: 20m}

  - name: records that are not sealed
    interval: 1m
    input_series:
      - {series: 'countersign_audit_records{job="countersign", instance="a"}', values: 100+100x20}
      - {series: 'countersign_audit_sealed_records{job="countersign", instance="a"}', values: 90 190 290+0x18}
    alert_rule_test:
      - {alertname: CountersignLogStalled, eval_time: 8m}
      - alertname: CountersignLogStalled
        eval_time: 14m
        exp_alerts:
          - exp_labels: {job: countersign, severity: critical}
            exp_annotations: &LogStalled
              summary: The audit log has stalled. Look at the disk or the database, and run `countersign audit verify`.

  - name: requests that wait while nothing is recorded
    interval: 1m
    input_series:
      - {series: 'countersign_audit_records{job="countersign", instance="a"}', values: 7+0x20}
      - {series: 'countersign_audit_sealed_records{job="countersign", instance="a"}', values: 7+0x20}
      - {series: 'countersign_requests_in_flight{job="countersign", instance="a"}', values: 0 0 3+0x18}
    alert_rule_test:
      - {alertname: CountersignLogStalled, eval_time: 8m}
      - alertname: CountersignLogStalled
        eval_time: 14m
        exp_alerts:
          - exp_labels: {job: countersign, severity: critical}
            exp_annotations: *LogStalled

  - name: a full disk
    interval: 1m
    input_series:
      - {series: 'countersign_ledger_writable{job="countersign", instance="a"}', values: 1 1 0 0 0}
    alert_rule_test:
      - {alertname: CountersignLedgerUnwritable, eval_time: 2m}
      - alertname: CountersignLedgerUnwritable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: countersign, instance: a, severity: critical}
            exp_annotations:
              summary: The ledger cannot be written, so every call is refused.

  - name: a restart is no outage
    interval: 1m
    input_series:
      - {series: 'up{job="countersign", instance="a"}', values: 1 0 1 0 0 0}
    alert_rule_test:
      - {alertname: CountersignDown, eval_time: 2m}
      - alertname: CountersignDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: countersign, instance: a, severity: critical}
            exp_annotations:
              summary: The server gives no metrics, so no other alert can fire for it.

  - name: one lost checkpoint is covered by the next
    interval: 1m
    input_series:
      - {series: 'countersign_checkpoint_failures_total{job="countersign", instance="a"}', values: 0 1+0x19 2+1x20}
    alert_rule_test:
      - {alertname: CountersignCheckpointsUndelivered, eval_time: 20m}
      - alertname: CountersignCheckpointsUndelivered
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: countersign, severity: warning}
            exp_annotations:
              summary: Checkpoints do not reach their witness, so new records have none.

  - name: a burst is shed quietly, and rate limits are not shedding
    interval: 1m
    input_series:
      - {series: 'countersign_turned_away_total{job="countersign", instance="a", reason="busy"}', values: 0 50+0x14 60+10x15}
      - {series: 'countersign_turned_away_total{job="countersign", instance="a", reason="rate_limited"}', values: 0+99x30}
    alert_rule_test:
      - {alertname: CountersignShedding, eval_time: 15m}
      - alertname: CountersignShedding
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: countersign, severity: warning}
            exp_annotations:
              summary: The server is at its capacity, and refuses requests.

  - name: one late outcome alerts at once
    interval: 1m
    input_series:
      - {series: 'countersign_late_outcomes_total{job="countersign", instance="a"}', values: 0 0 0 1+0x5}
    alert_rule_test:
      - {alertname: CountersignLateOutcomes, eval_time: 2m}
      - alertname: CountersignLateOutcomes
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: countersign, severity: critical}
            exp_annotations:
              summary: A call finished after it had been settled. The server's log has the call id. Look in the ERP for a duplicate.

  - name: policy revisions keep differing
    interval: 1m
    input_series:
      - {series: 'countersign_policy_mismatch{job="countersign", instance="a"}', values: 0 1+0x10}
      - {series: 'countersign_policy_mismatch{job="countersign", instance="b"}', values: 0 1+0x10}
    alert_rule_test:
      - {alertname: CountersignPolicyMismatch, eval_time: 4m}
      - alertname: CountersignPolicyMismatch
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: countersign, severity: critical}
            exp_annotations:
              summary: Replicas enforce different policy revisions. The server's log has each one's host.

  - name: Valkey stays away
    interval: 1m
    input_series:
      - {series: 'countersign_redis_away{job="countersign", instance="a"}', values: 0 1+0x10}
    alert_rule_test:
      - {alertname: CountersignRedisAway, eval_time: 4m}
      - alertname: CountersignRedisAway
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: countersign, instance: a, severity: warning}
            exp_annotations:
              summary: This replica applies the rate limits by itself. Budgets still hold.

  - name: a fault that stays in the files
    interval: 1m
    input_series:
      - {series: 'countersign_reload_failed{job="countersign", instance="a"}', values: 0 1+0x10}
    alert_rule_test:
      - {alertname: CountersignReloadFailed, eval_time: 4m}
      - alertname: CountersignReloadFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: countersign, instance: a, severity: warning}
            exp_annotations:
              summary: The files have a fault, and the server would not start on them. Run `countersign check`.

  - name: a certificate enters its last week
    interval: 1m
    input_series:
      - {series: 'countersign_certificate_expiry_timestamp_seconds{job="countersign", instance="a"}', values: 605100+0x10}
    alert_rule_test:
      - {alertname: CountersignCertificateExpiring, eval_time: 4m}
      - alertname: CountersignCertificateExpiring
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: countersign, instance: a, severity: warning}
            exp_annotations:
              summary: The server's certificate expires within a week.
