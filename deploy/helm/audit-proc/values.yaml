# The dataset to write: a prefix in s3://, gs:// or az://. Required, unless `config` takes its place.
output: ""
# The value of the `cluster` column, which tells the writers of one dataset apart. Required.
cluster: ""

# Empty (keep everything), builtin:NAME, or the text of a Policy: --set-file policy=FILE.
policy: ""
# Remove Secret values and tokens before anything is stored.
redact: true
# serve and tail finish a Parquet file at the latest this long after its first event.
flushInterval: 5m

# Several outputs for serve and tail, in place of `output`: the content of a --config file, as YAML
# or as text (--set-file config=FILE). `policy` and `redact` above apply to all of them.
config:
# Files that `config` names, such as policies, by name. Each is /etc/audit-proc/config/NAME.
configFiles: {}
# Secrets that `config` names. Each key is a file, /etc/audit-proc/secrets/SECRET/KEY.
configSecrets: []

signing:
  # A Secret with key.pem, the Ed25519 key that signs the dataset's manifest.
  keySecret: ""
  # The PEM text of every public key that has signed it, the present one included.
  publicKeys: []

image:
  # Where you pushed the image that the Dockerfile builds.
  repository: audit-proc
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Variables for every pod, such as AZURE_STORAGE_ACCOUNT.
env: {}

s3:
  # Such as AWS_REGION and AWS_ENDPOINT_URL.
  env: {}
  # A Secret whose keys become variables, such as AWS_ACCESS_KEY_ID or AZURE_STORAGE_KEY. Leave it
  # empty with a workload identity.
  credentialsSecret: ""

# The account has no role in the cluster. It is there for the cloud's workload identity.
serviceAccount:
  annotations: {}

# "[::]" in an IPv6 cluster.
bindAddress: 0.0.0.0
# /metrics, /healthz and /readyz.
metricsPort: 9881

podAnnotations: {}
# Azure's workload identity needs azure.workload.identity/use: "true".
podLabels: {}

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
  # What a replica holds while the bucket is away. Keep it well below storage.size.
  maxSpool: 4GiB
  storage:
    size: 10Gi
    className: ""
  # Each worker thread holds rows in memory, so raise limits.memory with it. 0 is one for each CPU.
  threads: 4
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
  threads: 2
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  # An empty value for this label stands for any: kubeadm sets "", and k3s and RKE2 set "true".
  nodeSelector:
    node-role.kubernetes.io/control-plane: ""
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    # k3s and RKE2 keep other pods off their servers with these.
    - {key: CriticalAddonsOnly, operator: Exists}
    - {key: node-role.kubernetes.io/etcd, operator: Exists}

# Follows a managed cluster in its cloud, as a StatefulSet of one pod. Turn serve off with it.
cloud:
  # eks://CLUSTER, pubsub://PROJECT/SUBSCRIPTION, or a prefix in s3://, gs:// or az://.
  source: ""
  # Where a first start begins: start, end or oldest.
  from: start
  # What is fetched ahead of the slowest output. Keep it well below storage.size.
  maxSpool: 4GiB
  storage:
    size: 10Gi
    className: ""
  threads: 2
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

# Converts old logs, as an Indexed Job.
backfill:
  enabled: false
  # Prefixes in s3://, gs:// or az://, or paths under /input.
  inputs: []
  # A PersistentVolumeClaim to mount read-only at /input. Its files must be readable by user 65532.
  inputClaim: ""
  # Each shard takes a share of the input files.
  shards: 4
  parallelism: 4
  threads: 4
  extraArgs: []
  resources:
    requests: {cpu: "2", memory: 512Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []

# Looks after the dataset in `output`, with a CronJob for each command. Schedules are in UTC.
dataset:
  verify:
    enabled: false
    schedule: "0 5 * * *"
    # A PersistentVolumeClaim that keeps the manifest's heads from run to run, to find a rollback.
    headsClaim: ""
    extraArgs: []
  compact:
    enabled: false
    schedule: "0 2 * * *"
    dedupe: false
    extraArgs: []
  prune:
    enabled: false
    schedule: "0 1 * * *"
    # Older days are deleted, as in 400d. Required.
    keep: ""
    extraArgs: []
  # In place of s3.credentialsSecret, so that only these jobs need the right to delete.
  credentialsSecret: ""
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
