# promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: A healthy process raises no alert, nor does a short outage
    interval: 1m
    input_series:
      - {series: 'audit_proc_unpublished_oldest_timestamp_seconds', values: 0x20 1200x5 0x40}
      - {series: 'audit_proc_unpublished_files', values: 0x20 1x5 0x40}
      - {series: 'audit_proc_unpublished_bytes', values: 0x20 5000x5 0x40}
      - {series: 'audit_proc_output_unpublished_files{output="archive"}', values: 0x20 1x5 0x40}
      - {series: 'audit_proc_output_failing{output="archive"}', values: 0x20 1x5 0x40}
      - {series: 'audit_proc_output_failures_total{output="archive"}', values: 0x20 0+4x5 20x40}
      - {series: 'audit_proc_output_credentials_refused{output="archive"}', values: 0x66}
      - {series: 'audit_proc_output_refused_events_total{output="archive"}', values: 0x66}
      - {series: 'audit_proc_output_shortened_events_total{output="archive"}', values: 0x66}
      - {series: 'audit_proc_output_gaps_total{output="archive"}', values: 0x66}
      - {series: 'audit_proc_output_skipped_bytes_total{output="archive"}', values: 0x66}
      - {series: 'audit_proc_output_behind_bytes{output="archive"}', values: 4096x66}
      - {series: 'audit_proc_output_events_total{output="archive"}', values: 0+100x66}
      - {series: 'audit_proc_output_last_commit_timestamp_seconds{output="archive"}', values: 0+60x66}
      - {series: 'audit_proc_source_lag_seconds', values: 2x20 2+60x10 2x35}
      # An output for which no event comes commits nothing.
      - {series: 'audit_proc_output_behind_bytes{output="idle"}', values: 0x66}
      - {series: 'audit_proc_output_last_commit_timestamp_seconds{output="idle"}', values: 0x66}
      - {series: 'kube_job_failed{condition="true", job_name="backup-verify-1"}', values: 1x66}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 65m, exp_samples: []}

  - name: A cloud that refuses every call raises an alert
    interval: 1m
    input_series:
      - {series: 'audit_proc_source_lag_seconds', values: 0+60x30}
    promql_expr_test:
      - expr: 'count(ALERTS{alertname="AuditProcCloudLagging", alertstate="firing"})'
        eval_time: 25m
        exp_samples: [{labels: '{}', value: 1}]

  - name: A dataset that refuses every upload raises alerts
    interval: 1m
    input_series:
      - {series: 'audit_proc_unpublished_oldest_timestamp_seconds{instance="a"}', values: 0 60x40}
      - {series: 'audit_proc_unpublished_bytes{instance="a"}', values: 0+20000000x41}
      - {series: 'audit_proc_unpublished_files{instance="b"}', values: 0+40x41}
      - {series: 'audit_proc_output_unpublished_files{instance="a", output="archive"}', values: 0+1x41}
    alert_rule_test:
      - alertname: AuditProcNotPublishing
        eval_time: 21m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Files of a have waited 20m 0s to be published
              description: Their events are only on its own disk. Its log says why the dataset refuses them.
    promql_expr_test:
      - expr: &firing count by (alertname, instance, output) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AuditProcNotPublishing", instance="a"}', value: 1}
          - {labels: '{alertname="AuditProcUnpublishedPilingUp", instance="a"}', value: 1}
          - {labels: '{alertname="AuditProcUnpublishedPilingUp", instance="b"}', value: 1}
          - {labels: '{alertname="AuditProcOutputNotPublishing", instance="a", output="archive"}', value: 1}

  - name: Each fault of an output raises its own alert, which names the output
    interval: 1m
    input_series:
      - {series: 'audit_proc_output_failing{output="down"}', values: 1x50}
      - {series: 'audit_proc_output_failing{output="locked"}', values: 1x50}
      - {series: 'audit_proc_output_credentials_refused{output="locked"}', values: 1x50}
      - {series: 'audit_proc_output_failures_total{output="flaky"}', values: 0+1x50}
      - {series: 'audit_proc_output_events_total{output="flaky"}', values: 0+100x50}
      - {series: 'audit_proc_output_refused_events_total{output="picky"}', values: 0x10 3x40}
      - {series: 'audit_proc_output_shortened_events_total{output="small"}', values: 0x10 3x40}
      - {series: 'audit_proc_output_behind_bytes{output="slow"}', values: 0+5000000x50}
      - {series: 'audit_proc_output_behind_bytes{output="stuck"}', values: 4096x50}
      - {series: 'audit_proc_output_last_commit_timestamp_seconds{output="stuck"}', values: 60x50}
      - {series: 'kube_job_failed{condition="true", job_name="audit-audit-proc-verify-29000"}', values: 1x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="AuditProcOutputFailing", output="down"}', value: 1}
          - {labels: '{alertname="AuditProcOutputCredentialsRefused", output="locked"}', value: 1}
          - {labels: '{alertname="AuditProcOutputUnreliable", output="flaky"}', value: 1}
          - {labels: '{alertname="AuditProcOutputRefusesEvents", output="picky"}', value: 1}
          - {labels: '{alertname="AuditProcOutputShortensEvents", output="small"}', value: 1}
          - {labels: '{alertname="AuditProcOutputLagging", output="slow"}', value: 1}
          - {labels: '{alertname="AuditProcOutputNotCommitting", output="stuck"}', value: 1}
          - {labels: '{alertname="AuditProcDatasetJobFailed"}', value: 1}

  - name: A gap raises one alert for an hour, even if it came before the first scrape
    interval: 1m
    input_series:
      - {series: 'audit_proc_gaps_total{instance="tail"}', values: 1x80}
      - {series: 'audit_proc_output_gaps_total{instance="tail", output="default"}', values: 1x80}
      - {series: 'audit_proc_output_gaps_total{instance="serve", output="default"}', values: 0x5 1x75}
      - {series: 'audit_proc_output_gaps_total{instance="serve", output="siem"}', values: 1x80}
      - {series: 'audit_proc_output_skipped_bytes_total{instance="serve", output="otlp"}', values: 0x5 900x75}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="AuditProcGap", instance="tail"}', value: 1}
          - {labels: '{alertname="AuditProcOutputGap", instance="serve", output="default"}', value: 1}
          - {labels: '{alertname="AuditProcOutputGap", instance="serve", output="siem"}', value: 1}
          - {labels: '{alertname="AuditProcOutputGap", instance="serve", output="otlp"}', value: 1}
      - {expr: *firing, eval_time: 80m, exp_samples: []}
