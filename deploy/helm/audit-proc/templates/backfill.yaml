{{- if .Values.backfill.enabled }}
{{- $backfill := .Values.backfill }}
{{- if not $backfill.inputs }}
{{- fail "set backfill.inputs to the logs to convert" }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so each revision has its own. It skips what is already converted.
  name: {{ include "audit-proc.name" . }}-backfill-{{ .Release.Revision }}
  labels:
    {{- include "audit-proc.labels" . | nindent 4 }}
spec:
  completionMode: Indexed
  completions: {{ $backfill.shards }}
  parallelism: {{ $backfill.parallelism }}
  backoffLimitPerIndex: 4
  # Two pods never work on one shard.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # 1 is "done, but some records were rejected". A second try would only hide that.
      - action: FailIndex
        onExitCodes: {operator: In, values: [1]}
  template:
    metadata:
      labels:
        {{- include "audit-proc.podLabels" . | nindent 8 }}
        app.kubernetes.io/component: backfill
      annotations:
        {{- include "audit-proc.podAnnotations" . | nindent 8 }}
    spec:
      {{- include "audit-proc.pod" (list . $backfill) | nindent 6 }}
      restartPolicy: Never
      securityContext:
        {{- include "audit-proc.nonRoot" . | nindent 8 }}
        {{- if include "audit-proc.keySecret" . }}
        fsGroup: 65532
        {{- end }}
      containers:
        - name: convert
          {{- include "audit-proc.container" (list . $backfill) | nindent 10 }}
          args:
            - convert
            {{- range $backfill.inputs }}
            - {{ quote . }}
            {{- end }}
            - --shard=$(JOB_COMPLETION_INDEX)/{{ $backfill.shards }}
            - {{ include "audit-proc.dataset" . | printf "--output=%s" | quote }}
            {{- include "audit-proc.args" . | nindent 12 }}
            {{- include "audit-proc.lastArgs" $backfill | trim | nindent 12 }}
          resources: {{ toJson $backfill.resources }}
          volumeMounts:
            {{- include "audit-proc.mounts" . | nindent 12 }}
            {{- if $backfill.inputClaim }}
            - {name: input, mountPath: /input, readOnly: true}
            {{- end }}
      volumes:
        {{- include "audit-proc.volumes" . | nindent 8 }}
        {{- with $backfill.inputClaim }}
        - name: input
          persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: true}
        {{- end }}
{{- end }}
