{{- if .Values.config }}
{{- $files := .Values.configFiles | default dict }}
{{- if hasKey $files "config.yaml" }}
{{- fail "config.yaml is the name of the config itself; rename it in configFiles" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "audit-proc.name" . }}-config
  labels:
    {{- include "audit-proc.labels" . | nindent 4 }}
data:
  {{- range $name, $content := merge (dict "config.yaml" .Values.config) $files }}
  {{ quote $name }}: {{ kindIs "string" $content | ternary $content (toYaml $content) | toJson }}
  {{- end }}
{{- else if or .Values.configFiles .Values.configSecrets }}
{{- fail "set config, or remove configFiles and configSecrets: they are only mounted with it" }}
{{- end }}
