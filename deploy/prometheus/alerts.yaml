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
          description: Its log has the times around the gap. Keep more backups, with --audit-log-maxbackup,
            or lengthen the cloud's retention.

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

      # Failures count too, since fetching stands still during them.
      - alert: AuditProcCloudLagging
        expr: audit_proc_source_lag_seconds > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind its cloud"
          description: Its log names a failure or a full spool. If not, the cloud's quota is too small.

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
          description: Once it is full, serve refuses batches, which the API server soon drops, and tail stops fetching.

      - alert: AuditProcDown
        expr: up{job=~".*audit-proc.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      # The timestamp is 0 while nothing waits.
      - alert: AuditProcNotPublishing
        expr: time() - (audit_proc_unpublished_oldest_timestamp_seconds > 0) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: Files of {{ $labels.instance }} have waited {{ $value | humanizeDuration }} to be published
          description: Their events are only on its own disk. Its log says why the dataset refuses them.

      - alert: AuditProcUnpublishedPilingUp
        expr: audit_proc_unpublished_bytes > 512 * 1024 * 1024 or audit_proc_unpublished_files > 1000
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Unpublished files are piling up on {{ $labels.instance }}
          description: At its limit it stops reading, and events can then be lost to rotation or a full spool.

      # This needs kube-state-metrics, and the chart's names.
      - alert: AuditProcDatasetJobFailed
        expr: kube_job_failed{condition="true", job_name=~".*audit-proc.*-(verify|compact|prune)-[0-9]+"} > 0
        labels: {severity: critical}
        annotations:
          summary: The Job {{ $labels.namespace }}/{{ $labels.job_name }} has failed
          description: With exit status 1, the dataset differs from its manifest, and the pod's log says how. Delete the Job to end this alert.

  # Without --config the one output is named "default". Where a rule above says the same of it, it is
  # left out here.
  - name: audit-proc-outputs
    rules:
      - alert: AuditProcOutputGap
        expr: |
          (increase(audit_proc_output_gaps_total[1h]) > 0
            or (audit_proc_output_gaps_total > 0 unless audit_proc_output_gaps_total offset 1h)
            or increase(audit_proc_output_skipped_bytes_total[1h]) > 0)
          unless (audit_proc_output_gaps_total{output="default"} and ignoring(output) audit_proc_gaps_total)
        labels: {severity: critical}
        annotations:
          summary: The output {{ $labels.output }} of {{ $labels.instance }} has missed events
          description: It fell too far behind. Its log says which, and `filter --output URL` can send them from the archive.

      - alert: AuditProcOutputCredentialsRefused
        expr: audit_proc_output_credentials_refused == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The credentials of the output {{ $labels.output }} of {{ $labels.instance }} are refused
          description: Its events wait until they are renewed.

      - alert: AuditProcOutputFailing
        expr: audit_proc_output_failing == 1 unless audit_proc_output_credentials_refused == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The output {{ $labels.output }} of {{ $labels.instance }} is failing
          description: Its events wait. The log has the cause.

      - alert: AuditProcOutputUnreliable
        expr: |
          increase(audit_proc_output_failures_total[10m]) > 5
          and increase(audit_proc_output_events_total[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The output {{ $labels.output }} of {{ $labels.instance }} keeps failing and recovering
          description: Events get through, but late, and a receiver may get some twice.

      - alert: AuditProcOutputRefusesEvents
        expr: |
          increase(audit_proc_output_refused_events_total[1h]) > 0
          or (audit_proc_output_refused_events_total > 0 unless audit_proc_output_refused_events_total offset 1h)
        labels: {severity: warning}
        annotations:
          summary: The receiver {{ $labels.output }} of {{ $labels.instance }} has refused events for good
          description: They are kept with the rejects in the state folder.

      - alert: AuditProcOutputShortensEvents
        expr: |
          increase(audit_proc_output_shortened_events_total[1h]) > 0
          or (audit_proc_output_shortened_events_total > 0 unless audit_proc_output_shortened_events_total offset 1h)
        labels: {severity: warning}
        annotations:
          summary: The receiver {{ $labels.output }} of {{ $labels.instance }} got large events without their bodies
          description: They are whole with the rejects in the state folder. Raise max-event-size if the receiver takes more.

      - alert: AuditProcOutputLagging
        expr: audit_proc_output_behind_bytes{output!="default"} > 64 * 1024 * 1024
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The output {{ $labels.output }} of {{ $labels.instance }} is {{ $value | humanize1024 }}B behind
          description: It is down or slow. It misses events once rotation overtakes it, or the spool is full.

      # Failures count too, since fetching stands still during them.
      - alert: AuditProcCloudLagging
        expr: audit_proc_source_lag_seconds > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind its cloud"
          description: Its log names a failure or a full spool. If not, the cloud's quota is too small.

      # `for` must be longer than the output's flush-interval.
      - alert: AuditProcOutputNotCommitting
        expr: |
          changes(audit_proc_output_last_commit_timestamp_seconds{output!="default"}[30m]) == 0
          and audit_proc_output_behind_bytes > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The output {{ $labels.output }} of {{ $labels.instance }} has committed nothing for half an hour
          description: Events are waiting for it. The log says why it cannot be written.

      - alert: AuditProcOutputNotPublishing
        expr: audit_proc_output_unpublished_files{output!="default"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} files for the dataset {{ $labels.output }} wait on {{ $labels.instance }}"
          description: Their events are only on its own disk. Its log says why the dataset refuses them.
