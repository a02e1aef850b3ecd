{{/* Short enough for a suffix, and for the hash that a StatefulSet puts in its pods' labels. */}}
{{- define "audit-proc.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- $name | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "audit-proc.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "audit-proc.labels" -}}
{{ include "audit-proc.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Not empty if `policy` is the text of a Policy. */}}
{{- define "audit-proc.ownPolicy" -}}
{{- if and .Values.policy (not (hasPrefix "builtin:" .Values.policy)) }}true{{ end -}}
{{- end }}

{{/* The checksum makes a new policy restart the pods. */}}
{{- define "audit-proc.podAnnotations" -}}
{{- merge (dict "checksum/policy" (sha256sum .Values.policy)) .Values.podAnnotations | toYaml -}}
{{- end }}

{{/* What all pods share. Takes the root and the workload's values. */}}
{{- define "audit-proc.pod" -}}
{{- $root := index . 0 -}}
{{- $workload := index . 1 -}}
serviceAccountName: {{ include "audit-proc.name" $root }}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson $root.Values.image.pullSecrets }}
nodeSelector: {{ toJson $workload.nodeSelector }}
tolerations: {{ toJson $workload.tolerations }}
{{- end }}

{{- define "audit-proc.nonRoot" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
{{- end }}

{{/* What all containers share. */}}
{{- define "audit-proc.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.s3.credentialsSecret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
{{- with .Values.s3.env }}
env:
  {{- range $name, $value := . }}
  - {name: {{ quote $name }}, value: {{ quote $value }}}
  {{- end }}
{{- end }}
{{- end }}

{{- define "audit-proc.args" -}}
{{- if not (hasPrefix "s3://" .Values.output) }}
{{- fail "set output to the dataset's s3://bucket/prefix" }}
{{- end -}}
- {{ printf "--output=%s" .Values.output | quote }}
- {{ required "set cluster to a name for this cluster" .Values.cluster | toString | printf "--cluster=%s" | quote }}
{{- if include "audit-proc.ownPolicy" . }}
- --policy=/etc/audit-proc/policy/policy.yaml
{{- else if .Values.policy }}
- {{ printf "--policy=%s" .Values.policy | quote }}
{{- end }}
{{- if .Values.redact }}
- --redact
{{- end }}
{{- end }}

{{/* The state is one level down, where it has no lost+found beside it and keeps its own mode. */}}
{{- define "audit-proc.streamingArgs" -}}
{{ include "audit-proc.args" . }}
- --state-dir=/var/lib/audit-proc/state
- --flush-interval={{ .Values.flushInterval }}
- "--metrics-listen={{ .Values.bindAddress }}:{{ .Values.metricsPort }}"
{{- end }}

{{/* Start-up publishes what a crash left unfinished, which can take a while. */}}
{{- define "audit-proc.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  failureThreshold: 300
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  timeoutSeconds: 5
{{- end }}

{{- define "audit-proc.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if include "audit-proc.ownPolicy" . }}
- {name: policy, mountPath: /etc/audit-proc/policy, readOnly: true}
{{- end }}
{{- end }}

{{- define "audit-proc.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- if include "audit-proc.ownPolicy" . }}
- name: policy
  configMap: {name: {{ include "audit-proc.name" . }}-policy}
{{- end }}
{{- end }}
