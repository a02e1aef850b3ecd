{{- if (.Values.cloud).source }}
{{- $cloud := .Values.cloud }}
{{- if not (regexMatch "^(eks|pubsub|s3|gs|az)://" $cloud.source) }}
{{- fail "set cloud.source to eks://CLUSTER, pubsub://PROJECT/SUBSCRIPTION, or a prefix in s3://, gs:// or az://" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "audit-proc.name" . }}-cloud
  labels:
    {{- include "audit-proc.labels" . | nindent 4 }}
spec:
  # A second replica would fetch every event again.
  replicas: 1
  serviceName: {{ include "audit-proc.name" . }}-cloud
  # Lets an upgrade replace a pod that has never been ready, as with a wrong permission.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "audit-proc.selector" . | nindent 6 }}
      app.kubernetes.io/component: cloud
  template:
    metadata:
      labels:
        {{- include "audit-proc.podLabels" . | nindent 8 }}
        app.kubernetes.io/component: cloud
      annotations:
        {{- include "audit-proc.podAnnotations" . | nindent 8 }}
    spec:
      {{- include "audit-proc.pod" (list . $cloud) | nindent 6 }}
      terminationGracePeriodSeconds: 120
      securityContext:
        {{- include "audit-proc.nonRoot" . | nindent 8 }}
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: tail
          {{- include "audit-proc.container" (list . $cloud) | nindent 10 }}
          args:
            - tail
            - {{ quote $cloud.source }}
            - --from={{ $cloud.from }}
            - --max-spool={{ $cloud.maxSpool }}
            {{- include "audit-proc.streamingArgs" . | nindent 12 }}
            {{- include "audit-proc.lastArgs" $cloud | trim | nindent 12 }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          {{- include "audit-proc.probes" . | nindent 10 }}
          resources: {{ toJson $cloud.resources }}
          volumeMounts:
            {{- include "audit-proc.streamingMounts" . | nindent 12 }}
            - {name: state, mountPath: /var/lib/audit-proc}
      volumes:
        {{- include "audit-proc.streamingVolumes" . | nindent 8 }}
  volumeClaimTemplates:
    {{- include "audit-proc.stateClaim" $cloud.storage | nindent 4 }}
{{- end }}
