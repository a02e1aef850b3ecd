{{- if .Values.serve.enabled }}
{{- $name := printf "%s-serve" (include "audit-proc.name" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- include "audit-proc.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serve.service.annotations }}
spec:
  type: {{ .Values.serve.service.type }}
  {{- with .Values.serve.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  # Only the replica that took a batch knows its resend, so each API server stays with one replica.
  sessionAffinity: ClientIP
  sessionAffinityConfig:
    clientIP: {timeoutSeconds: 86400}
  selector:
    {{- include "audit-proc.selector" . | nindent 4 }}
    app.kubernetes.io/component: serve
  ports:
    - {name: webhook, port: {{ .Values.serve.port }}, targetPort: webhook}
---
# Names the replicas, and keeps their metrics off a Service that may be exposed.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-pods
  labels:
    {{- include "audit-proc.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "audit-proc.selector" . | nindent 4 }}
    app.kubernetes.io/component: serve
  ports:
    - {name: metrics, port: {{ .Values.metricsPort }}, targetPort: metrics}
{{- end }}
