groups:
  - name: audit-proc
    rules:
      # A gap is often found at start-up, before the first scrape, so the series begins above 0.
      - alert: AuditProcGap
        expr: |
          increase(audit_proc_gaps_total[1h]) > 0
          or (audit_proc_gaps_total > 0 unless audit_proc_gaps_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: Audit events were gone before {{ $labels.instance }} could read them
          description: Its log has the times around the gap. Keep more backups, with --audit-log-maxbackup.

      - alert: AuditProcSpoolDamaged
        expr: |
          increase(audit_proc_spool_damaged_bytes_total[1h]) > 0
          or (audit_proc_spool_damaged_bytes_total > 0 unless audit_proc_spool_damaged_bytes_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: Acknowledged events in the spool of {{ $labels.instance }} are damaged or missing
          description: Its log names the file. Check the disk.

      - alert: AuditProcBatchLost
        expr: increase(audit_proc_webhook_lost_batches_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refused a batch of audit events for its size"
          description: Raise --max-body, or lower the API server's --audit-webhook-batch-max-size.

      - alert: AuditProcRejects
        expr: increase(audit_proc_records_rejected_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not read some records"
          description: They are listed in its state folder.

      - alert: AuditProcLagging
        expr: audit_proc_behind_bytes > 64 * 1024 * 1024 or audit_proc_spool_unread_bytes > 64 * 1024 * 1024
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanize1024 }}B behind"
          description: Its output is down or slow, or it is short of CPU.

      # `for` must be longer than --flush-interval.
      - alert: AuditProcNotCommitting
        expr: |
          changes(audit_proc_last_commit_timestamp_seconds[30m]) == 0
          and (increase(audit_proc_events_kept_total[30m]) > 0
            or audit_proc_behind_bytes > 0 or audit_proc_spool_unread_bytes > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has events waiting, and has committed none for half an hour"
          description: Its log says why the output cannot be written.

      - alert: AuditProcSpoolFilling
        expr: audit_proc_spool_bytes / audit_proc_spool_limit_bytes > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The spool of {{ $labels.instance }} is {{ $value | humanizePercentage }} full
          description: Once it is full, batches are refused, and the API server soon drops them.

      - alert: AuditProcDown
        expr: up{job=~".*audit-proc.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
