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

{{- define "audit-proc.podLabels" -}}
{{ include "audit-proc.labels" . }}
{{- range $name, $value := .Values.podLabels }}
{{ quote $name }}: {{ quote $value }}
{{- end }}
{{- end }}

{{/* The volume of a StatefulSet's state folder. Takes the workload's `storage`. */}}
{{- define "audit-proc.stateClaim" -}}
- metadata:
    name: state
  spec:
    accessModes: [ReadWriteOnce]
    {{- with .className }}
    storageClassName: {{ quote . }}
    {{- end }}
    resources:
      requests: {storage: {{ .size }}}
{{- end }}

{{/* Not empty if `policy` is the text of a Policy. */}}
{{- define "audit-proc.ownPolicy" -}}
{{- if and .Values.policy (not (hasPrefix "builtin:" .Values.policy)) }}true{{ end -}}
{{- end }}

{{/* The name of the Secret with the signing key, or empty. */}}
{{- define "audit-proc.keySecret" -}}
{{- (.Values.signing).keySecret | default "" -}}
{{- end }}

{{/* The checksums make a new policy or config restart the pods. */}}
{{- define "audit-proc.podAnnotations" -}}
{{- $checksums := dict "checksum/policy" (sha256sum .Values.policy) -}}
{{- if .Values.config -}}
{{- $_ := list .Values.config .Values.configFiles | toJson | sha256sum | set $checksums "checksum/config" -}}
{{- end -}}
{{- merge $checksums .Values.podAnnotations | toYaml -}}
{{- end }}

{{/* What all pods share. Takes the root and the workload's values. */}}
{{- define "audit-proc.pod" -}}
{{- $root := index . 0 -}}
{{- $workload := index . 1 -}}
serviceAccountName: {{ include "audit-proc.name" $root }}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson $root.Values.image.pullSecrets }}
{{- /* A nodeSelector cannot ask for a label with any value. */}}
{{- $controlPlane := "node-role.kubernetes.io/control-plane" }}
{{- $selector := $workload.nodeSelector | default dict }}
{{- if and (hasKey $selector $controlPlane) (not (get $selector $controlPlane)) }}
{{- $selector = omit $selector $controlPlane }}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: {{ $controlPlane }}, operator: Exists}]
{{- end }}
nodeSelector: {{ toJson $selector }}
tolerations: {{ toJson $workload.tolerations }}
{{- end }}

{{- define "audit-proc.nonRoot" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
{{- end }}

{{/* What all containers share. Takes the root and the workload's values. */}}
{{- define "audit-proc.container" -}}
{{- $root := index . 0 -}}
{{- $workload := index . 1 -}}
image: "{{ $root.Values.image.repository }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}"
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- with $workload.credentialsSecret | default $root.Values.s3.credentialsSecret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
{{- with merge dict ($root.Values.env | default dict) ($root.Values.s3.env | default dict) }}
env:
  {{- range $name, $value := . }}
  - {name: {{ quote $name }}, value: {{ quote $value }}}
  {{- end }}
{{- end }}
{{- end }}

{{- define "audit-proc.dataset" -}}
{{- if not (regexMatch "^(s3|gs|az)://" .Values.output) }}
{{- fail "set output to the dataset's prefix in s3://, gs:// or az://" }}
{{- end -}}
{{ .Values.output }}
{{- end }}

{{/*
A workload's last arguments. Without --threads there is a worker for each CPU of the node, whatever
the memory limit. The flag may only be given once, so extraArgs win.
*/}}
{{- define "audit-proc.lastArgs" -}}
{{- $args := .extraArgs | default list -}}
{{- if and .threads (not (regexMatch "(^| )--threads\\b" (join " " $args))) -}}
{{- $args = prepend $args (printf "--threads=%d" (int .threads)) -}}
{{- end -}}
{{- range $args }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* What serve, tail and convert share. */}}
{{- define "audit-proc.args" -}}
- {{ required "set cluster to a name for this cluster" .Values.cluster | toString | printf "--cluster=%s" | quote }}
{{- if include "audit-proc.ownPolicy" . }}
- --policy=/etc/audit-proc/policy/policy.yaml
{{- else if .Values.policy }}
- {{ printf "--policy=%s" .Values.policy | quote }}
{{- end }}
- {{ if .Values.redact }}--redact{{ else }}--no-redact{{ end }}
{{- if include "audit-proc.keySecret" . }}
- --sign-key=/etc/audit-proc/sign-key/key.pem
{{- end }}
{{- end }}

{{/* The state is one level down, where it has no lost+found beside it and keeps its own mode. */}}
{{- define "audit-proc.streamingArgs" -}}
{{- if .Values.config -}}
- --config=/etc/audit-proc/config/config.yaml
{{- else -}}
- {{ include "audit-proc.dataset" . | printf "--output=%s" | quote }}
{{- end }}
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
{{- include "audit-proc.keyMount" . }}
{{- end }}

{{- define "audit-proc.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- if include "audit-proc.ownPolicy" . }}
- name: policy
  configMap: {name: {{ include "audit-proc.name" . }}-policy}
{{- end }}
{{- include "audit-proc.keyVolume" . }}
{{- end }}

{{- define "audit-proc.keyMount" -}}
{{- if include "audit-proc.keySecret" . }}
- {name: sign-key, mountPath: /etc/audit-proc/sign-key, readOnly: true}
{{- end }}
{{- end }}

{{- define "audit-proc.keyVolume" -}}
{{- with include "audit-proc.keySecret" . }}
- name: sign-key
  secret:
    secretName: {{ quote . }}
    items: [{key: key.pem, path: key.pem}]
    defaultMode: 0440
{{- end }}
{{- end }}

{{/* Volumes are numbered, since a Secret's name may be too long for one, or have dots. */}}
{{- define "audit-proc.streamingMounts" -}}
{{ include "audit-proc.mounts" . }}
{{- if .Values.config }}
- {name: config, mountPath: /etc/audit-proc/config, readOnly: true}
{{- range $index, $name := .Values.configSecrets }}
- {name: secret-{{ $index }}, mountPath: {{ printf "/etc/audit-proc/secrets/%s" $name | quote }}, readOnly: true}
{{- end }}
{{- end }}
{{- end }}

{{- define "audit-proc.streamingVolumes" -}}
{{ include "audit-proc.volumes" . }}
{{- if .Values.config }}
- name: config
  configMap: {name: {{ include "audit-proc.name" . }}-config}
{{- range $index, $name := .Values.configSecrets }}
- name: secret-{{ $index }}
  secret: {secretName: {{ quote $name }}, defaultMode: 0440}
{{- end }}
{{- end }}
{{- end }}
