# For production: every change with its request body, every read by a person or a workload,
# no routine traffic of the control plane, and neither the body of a Secret nor a token.
#
# The first matching rule wins. Each None rule names users or groups, so a failed login, which
# has neither, is always recorded.
apiVersion: audit.k8s.io/v1
kind: Policy
# The later stages repeat all that this one says. ResponseStarted must stay: it is the only
# stage of a failed login, and of a shell that is still open.
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  # Credentials: always record the access, never the body.
  - level: Metadata
    resources:
      - group: ""
        resources: [secrets]
      - group: authentication.k8s.io
        resources: [tokenreviews]
      - group: oauth.openshift.io

  # The request says how long a token is to last. The token itself is only in the response.
  - level: Request
    resources:
      - group: ""
        resources: [serviceaccounts/token]

  # Ways into a container or a node, whoever takes them. The command is in the URL.
  - level: Metadata
    resources:
      - group: ""
        resources: [pods/exec, pods/attach, pods/portforward, pods/log, "*/proxy"]

  # Changes to who may do what. The response shows the outcome of a patch.
  - level: RequestResponse
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - group: rbac.authorization.k8s.io
      - group: admissionregistration.k8s.io

  # Health checks.
  - level: None
    userGroups: ["system:authenticated", "system:unauthenticated"]
    verbs: [get, head]
    nonResourceURLs: ["/healthz*", "/livez*", "/readyz*", /version]

  # API discovery and metrics, for callers who have logged in.
  - level: None
    userGroups: ["system:authenticated"]
    verbs: [get]
    nonResourceURLs: ["/api*", "/openapi/*", /metrics]

  # The control plane and the nodes reading the cluster's state.
  - level: None
    users: &control-plane
      - system:apiserver
      - system:kube-controller-manager
      - system:kube-scheduler
      - system:kube-proxy
    verbs: [get, list, watch]
  - level: None
    userGroups: &nodes-and-controllers
      - system:nodes
      - system:serviceaccounts:kube-system
    verbs: [get, list, watch]

  # Their heartbeats, Events and status reports.
  - level: None
    users: *control-plane
    verbs: [create, update, patch]
    resources: &bookkeeping
      - group: coordination.k8s.io
        resources: [leases]
      - group: events.k8s.io
        resources: [events]
      - group: ""
        resources: [events, "*/status"]
      - group: apps
        resources: ["*/status"]
      - group: batch
        resources: ["*/status"]
      - group: autoscaling
        resources: ["*/status"]
      - group: policy
        resources: ["*/status"]
      - group: authorization.k8s.io
        resources: [subjectaccessreviews]
  - level: None
    userGroups: *nodes-and-controllers
    verbs: [create, update, patch]
    resources: *bookkeeping

  # Operators renewing their leader election.
  - level: None
    userGroups: ["system:serviceaccounts"]
    verbs: [get, update]
    resources:
      - group: coordination.k8s.io
        resources: [leases]

  # ConfigMaps often hold credentials too; the rest have large bodies that say little.
  - level: Metadata
    resources:
      - group: ""
        resources: [configmaps, endpoints, events]
      - group: discovery.k8s.io
      - group: events.k8s.io
      - group: coordination.k8s.io

  # Every other change, with what was asked for.
  - level: Request
    verbs: [create, update, patch, delete, deletecollection]

  # Every other read.
  - level: Metadata
