# The dataset to write: s3://bucket/prefix. Required.
output: ""
# The value of the `cluster` column, which tells the writers of one dataset apart. Required.
cluster: ""

# Empty (keep everything), builtin:NAME, or the text of a Policy: --set-file policy=FILE.
policy: ""
# Remove Secret values and tokens before anything is stored.
redact: true
# serve and tail finish a Parquet file at the latest this long after its first event.
flushInterval: 5m

image:
  # Where you pushed the image that the Dockerfile builds.
  repository: audit-proc
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

s3:
  # Such as AWS_REGION and AWS_ENDPOINT_URL.
  env: {}
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Leave it empty with web identity.
  credentialsSecret: ""

# The account has no role in the cluster. It is there for web identity.
serviceAccount:
  annotations: {}

# "[::]" in an IPv6 cluster.
bindAddress: 0.0.0.0
# /metrics, /healthz and /readyz.
metricsPort: 9881

podAnnotations: {}

# The API server's webhook backend, as a StatefulSet.
serve:
  enabled: true
  replicas: 2
  port: 9880
  # A Secret with tls.crt and tls.key. Renewing it needs no restart. Required.
  tlsSecret: ""
  # Who may send. One of clientCASecret and tokenSecret is required.
  # A Secret with ca.crt, and the names that a client's certificate may have.
  clientCASecret: ""
  clientNames: [kube-apiserver]
  # A Secret with the key `token`.
  tokenSecret: ""
  service:
    type: ClusterIP
    # kube-apiserver does not use the cluster's DNS, so give it an address that stays.
    clusterIP: ""
    annotations: {}
  # What a replica holds while S3 is away. Keep it well below storage.size.
  maxSpool: 4GiB
  storage:
    size: 10Gi
    className: ""
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

# Follows the API server's log on each control-plane node, as a DaemonSet.
# Turn serve off if the same server would send to it: each event would be stored by both.
tail:
  enabled: false
  # The server's --audit-log-path. Its whole folder is mounted, read-only, to find rotated files.
  logPath: /var/log/kubernetes/audit/audit.log
  # Where a first start begins: start, end or oldest.
  from: start
  # A folder on the node.
  stateDir: /var/lib/audit-proc
  # The owner of the log, which the server creates with mode 0600. Must be able to write stateDir.
  runAsUser: 0
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  nodeSelector:
    node-role.kubernetes.io/control-plane: ""
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}

# Converts old logs, as an Indexed Job.
backfill:
  enabled: false
  # s3:// prefixes, or paths under /input.
  inputs: []
  # A PersistentVolumeClaim to mount read-only at /input. Its files must be readable by user 65532.
  inputClaim: ""
  # Each shard takes a share of the input files.
  shards: 4
  parallelism: 4
  extraArgs: []
  resources:
    requests: {cpu: "2", memory: 512Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
