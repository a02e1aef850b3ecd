{{- with (.Values.signing).publicKeys }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "audit-proc.name" $ }}-public-keys
  labels:
    {{- include "audit-proc.labels" $ | nindent 4 }}
data:
  {{- range $index, $key := . }}
  {{- if contains "PRIVATE KEY" $key }}
  {{- fail "signing.publicKeys holds a private key; `openssl pkey -pubout` gives its public one" }}
  {{- end }}
  {{ $index }}.pem: {{ toJson $key }}
  {{- end }}
{{- end }}
