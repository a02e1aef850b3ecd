{{- $dataset := .Values.dataset | default dict }}
{{- range $command := list "verify" "compact" "prune" }}
{{- $job := get $dataset $command | default dict }}
{{- if $job.enabled }}
{{- $hasKey := include "audit-proc.keySecret" $ }}
{{- /* verify never gets the private key, and prune checks no signatures. */}}
{{- $signs := and $hasKey (ne $command "verify") }}
{{- $publicKeys := and (ne $command "prune") ($.Values.signing).publicKeys | default list }}
{{- if and (eq $command "verify") $hasKey (not $publicKeys) }}
{{- fail "set signing.publicKeys: without one, verify would not check the signatures" }}
{{- end }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "audit-proc.name" $ }}-{{ $command }}
  labels:
    {{- include "audit-proc.labels" $ | nindent 4 }}
spec:
  schedule: {{ quote $job.schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy:
        rules:
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
          # 1 is "done, with findings". A second try would only find them again.
          - action: FailJob
            onExitCodes: {operator: In, values: [1]}
      template:
        metadata:
          labels:
            {{- include "audit-proc.podLabels" $ | nindent 12 }}
            app.kubernetes.io/component: {{ $command }}
          annotations: {{ toJson $.Values.podAnnotations }}
        spec:
          {{- include "audit-proc.pod" (list $ $dataset) | nindent 10 }}
          restartPolicy: Never
          securityContext:
            {{- include "audit-proc.nonRoot" $ | nindent 12 }}
            fsGroup: 65532
          containers:
            - name: {{ $command }}
              {{- include "audit-proc.container" (list $ $dataset) | nindent 14 }}
              args:
                - dataset
                - {{ $command }}
                - {{ include "audit-proc.dataset" $ | quote }}
                {{- if $signs }}
                - --sign-key=/etc/audit-proc/sign-key/key.pem
                {{- end }}
                {{- range $index, $_ := $publicKeys }}
                - --public-key=/etc/audit-proc/public-keys/{{ $index }}.pem
                {{- end }}
                {{- if $job.headsClaim }}
                - --heads=/var/lib/audit-proc/heads
                - --save-heads=/var/lib/audit-proc/heads
                {{- end }}
                {{- if $job.dedupe }}
                - --dedupe
                {{- end }}
                {{- if eq $command "prune" }}
                - {{ required "set dataset.prune.keep to how long days are kept, as in 400d" $job.keep | toString | printf "--keep=%s" | quote }}
                {{- end }}
                {{- range $job.extraArgs }}
                - {{ quote . }}
                {{- end }}
              resources: {{ toJson $dataset.resources }}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                {{- if $signs }}
                {{- include "audit-proc.keyMount" $ | trim | nindent 16 }}
                {{- end }}
                {{- if $publicKeys }}
                - {name: public-keys, mountPath: /etc/audit-proc/public-keys, readOnly: true}
                {{- end }}
                {{- if $job.headsClaim }}
                - {name: heads, mountPath: /var/lib/audit-proc}
                {{- end }}
          volumes:
            - {name: tmp, emptyDir: {}}
            {{- if $signs }}
            {{- include "audit-proc.keyVolume" $ | trim | nindent 12 }}
            {{- end }}
            {{- if $publicKeys }}
            - name: public-keys
              configMap: {name: {{ include "audit-proc.name" $ }}-public-keys}
            {{- end }}
            {{- with $job.headsClaim }}
            - name: heads
              persistentVolumeClaim: {claimName: {{ quote . }}}
            {{- end }}
{{- end }}
{{- end }}
