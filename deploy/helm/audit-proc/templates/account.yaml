apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "audit-proc.name" . }}
  labels:
    {{- include "audit-proc.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
