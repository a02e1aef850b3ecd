# For a SIEM that charges by the byte: what an intruder must do to get in, gain rights, run code
# or take credentials. Other reads and the control plane's own work are left out, so keep an
# archive under builtin:default as well.
#
# The first matching rule wins. Each None rule names users or groups, so a failed login, which
# has neither, is always recorded.
apiVersion: audit.k8s.io/v1
kind: Policy
# ResponseStarted must stay: it is the only stage of a failed login, and of an open shell.
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  # Credentials: always record the access, never the body.
  - level: Metadata
    resources:
      - group: ""
        resources: [secrets]
      - group: oauth.openshift.io

  # The request says how long a token is to last. The token itself is only in the response.
  - level: Request
    resources:
      - group: ""
        resources: [serviceaccounts/token]

  # Ways into a container or a node. The command is in the URL.
  - level: Metadata
    resources:
      - group: ""
        resources: [pods/exec, pods/attach, pods/portforward, "*/proxy"]

  # Changes to identities, rights and admission, whoever makes them.
  - level: Request
    verbs: &writes [create, update, patch, delete, deletecollection]
    resources:
      - group: rbac.authorization.k8s.io
      - group: admissionregistration.k8s.io
      - group: certificates.k8s.io
      - group: ""
        resources: [serviceaccounts, pods/ephemeralcontainers]

  # The control plane carrying out what others asked for.
  - level: None
    users:
      - system:apiserver
      - system:kube-controller-manager
      - system:kube-scheduler
      - system:serviceaccount:kube-system:cronjob-controller
      - system:serviceaccount:kube-system:daemon-set-controller
      - system:serviceaccount:kube-system:deployment-controller
      - system:serviceaccount:kube-system:endpoint-controller
      - system:serviceaccount:kube-system:endpointslice-controller
      - system:serviceaccount:kube-system:generic-garbage-collector
      - system:serviceaccount:kube-system:job-controller
      - system:serviceaccount:kube-system:namespace-controller
      - system:serviceaccount:kube-system:replicaset-controller
      - system:serviceaccount:kube-system:statefulset-controller

  # Heartbeats, Events, status reports and delegated checks of nodes and workloads.
  - level: None
    userGroups: ["system:nodes", "system:serviceaccounts"]
    verbs: [create, update, patch]
    resources:
      - group: coordination.k8s.io
        resources: [leases]
      - group: events.k8s.io
        resources: [events]
      - group: ""
        resources: [events, "*/status"]
      - group: apps
        resources: ["*/status"]
      - group: authentication.k8s.io
        resources: [tokenreviews]
      - group: authorization.k8s.io
        resources: [subjectaccessreviews]

  # Running code, mounting a host and opening the network: the body shows how.
  - level: Request
    verbs: *writes
    resources:
      - group: ""
        resources: [pods, replicationcontrollers, services, persistentvolumes, namespaces, nodes]
      - group: apps
      - group: batch
      - group: networking.k8s.io

  # Every other change.
  - level: Metadata
    verbs: *writes

  # Every other read by someone who has logged in, and anonymous health checks.
  - level: None
    userGroups: ["system:authenticated"]
  - level: None
    userGroups: ["system:unauthenticated"]
    nonResourceURLs: ["/healthz*", "/livez*", "/readyz*", /version]

  # What is left: failed logins and anonymous requests.
  - level: Metadata
