{{- if include "audit-proc.ownPolicy" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "audit-proc.name" . }}-policy
  labels:
    {{- include "audit-proc.labels" . | nindent 4 }}
data:
  policy.yaml: {{ toJson .Values.policy }}
{{- end }}
