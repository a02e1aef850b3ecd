{{- if .Values.tail.enabled }}
{{- $tail := .Values.tail }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "audit-proc.name" . }}-tail
  labels:
    {{- include "audit-proc.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "audit-proc.selector" . | nindent 6 }}
      app.kubernetes.io/component: tail
  template:
    metadata:
      labels:
        {{- include "audit-proc.podLabels" . | nindent 8 }}
        app.kubernetes.io/component: tail
      annotations:
        {{- include "audit-proc.podAnnotations" . | nindent 8 }}
    spec:
      {{- include "audit-proc.pod" (list . $tail) | nindent 6 }}
      terminationGracePeriodSeconds: 120
      # As the log's owner it needs no capability.
      securityContext:
        runAsUser: {{ int $tail.runAsUser }}
        runAsGroup: 65532
        # Lets any runAsUser read the mounted Secrets. It has no effect on host paths.
        fsGroup: 65532
      containers:
        - name: tail
          {{- include "audit-proc.container" (list . $tail) | nindent 10 }}
          args:
            - tail
            - {{ printf "/var/log/audit/%s" (base $tail.logPath) | quote }}
            - --from={{ $tail.from }}
            {{- include "audit-proc.streamingArgs" . | nindent 12 }}
            {{- include "audit-proc.lastArgs" $tail | trim | nindent 12 }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          {{- include "audit-proc.probes" . | nindent 10 }}
          resources: {{ toJson $tail.resources }}
          volumeMounts:
            {{- include "audit-proc.streamingMounts" . | nindent 12 }}
            - {name: logs, mountPath: /var/log/audit, readOnly: true}
            - {name: state, mountPath: /var/lib/audit-proc}
      volumes:
        {{- include "audit-proc.streamingVolumes" . | nindent 8 }}
        - name: logs
          hostPath: {path: {{ dir $tail.logPath | quote }}, type: Directory}
        - name: state
          hostPath: {path: {{ quote $tail.stateDir }}, type: DirectoryOrCreate}
{{- end }}
