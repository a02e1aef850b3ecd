{{- if .Values.serve.enabled }}
{{- $serve := .Values.serve }}
{{- $name := printf "%s-serve" (include "audit-proc.name" .) }}
{{- if not (or $serve.clientCASecret $serve.tokenSecret) }}
{{- fail "set serve.clientCASecret or serve.tokenSecret: without one, anybody could forge events" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels:
    {{- include "audit-proc.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}-pods
  replicas: {{ $serve.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "audit-proc.selector" . | nindent 6 }}
      app.kubernetes.io/component: serve
  template:
    metadata:
      labels:
        {{- include "audit-proc.podLabels" . | nindent 8 }}
        app.kubernetes.io/component: serve
      annotations:
        {{- include "audit-proc.podAnnotations" . | nindent 8 }}
    spec:
      {{- include "audit-proc.pod" (list . $serve) | nindent 6 }}
      terminationGracePeriodSeconds: 120
      securityContext:
        {{- include "audit-proc.nonRoot" . | nindent 8 }}
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "audit-proc.selector" . | nindent 14 }}
              app.kubernetes.io/component: serve
      containers:
        - name: serve
          {{- include "audit-proc.container" (list . $serve) | nindent 10 }}
          args:
            - serve
            - "--listen={{ .Values.bindAddress }}:{{ $serve.port }}"
            - --tls-cert=/etc/audit-proc/tls/tls.crt
            - --tls-key=/etc/audit-proc/tls/tls.key
            {{- if $serve.clientCASecret }}
            - --client-ca=/etc/audit-proc/client-ca/ca.crt
            {{- range $serve.clientNames }}
            - {{ printf "--client-name=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- if $serve.tokenSecret }}
            - --token-file=/etc/audit-proc/token/token
            {{- end }}
            - --max-spool={{ $serve.maxSpool }}
            {{- include "audit-proc.streamingArgs" . | nindent 12 }}
            {{- include "audit-proc.lastArgs" $serve | trim | nindent 12 }}
          ports:
            - {name: webhook, containerPort: {{ $serve.port }}}
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          {{- include "audit-proc.probes" . | nindent 10 }}
          # Goes on answering until the Service has stopped sending here, so that no batch is cut off.
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          resources: {{ toJson $serve.resources }}
          volumeMounts:
            {{- include "audit-proc.streamingMounts" . | nindent 12 }}
            - {name: state, mountPath: /var/lib/audit-proc}
            - {name: tls, mountPath: /etc/audit-proc/tls, readOnly: true}
            {{- if $serve.clientCASecret }}
            - {name: client-ca, mountPath: /etc/audit-proc/client-ca, readOnly: true}
            {{- end }}
            {{- if $serve.tokenSecret }}
            - {name: token, mountPath: /etc/audit-proc/token, readOnly: true}
            {{- end }}
      volumes:
        {{- include "audit-proc.streamingVolumes" . | nindent 8 }}
        - name: tls
          secret:
            secretName: {{ required "set serve.tlsSecret to a Secret with tls.crt and tls.key" $serve.tlsSecret | quote }}
            defaultMode: 0440
        {{- with $serve.clientCASecret }}
        # Only the certificate, should the Secret hold the CA's key too.
        - name: client-ca
          secret:
            secretName: {{ quote . }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
        {{- with $serve.tokenSecret }}
        - name: token
          secret:
            secretName: {{ quote . }}
            items: [{key: token, path: token}]
            defaultMode: 0440
        {{- end }}
  volumeClaimTemplates:
    {{- include "audit-proc.stateClaim" $serve.storage | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels:
    {{- include "audit-proc.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "audit-proc.selector" . | nindent 6 }}
      app.kubernetes.io/component: serve
{{- end }}
