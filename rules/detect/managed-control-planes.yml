title: The upkeep of a managed control plane
id: 1b8793c6-1032-4dc3-9fab-19021b082e4c
description: >
  EKS, AKS, GKE, k3s and RKE2 keep their own add-ons, roles and webhooks up to date, and encrypt or cache
  all Secrets. Their identities are excused for that alone: a shell, a token, a grant to everyone or a
  workload outside the system's namespaces raises its alert.
author: audit-proc
logsource: {product: kubernetes, service: audit}
filter:
  rules: [all-secrets-listed, many-secrets-read, system-secrets-read, aws-auth-changed, coredns-changed,
    admission-changed, wildcard-role, escalating-role, dangerous-role, role-aggregation,
    cluster-admin-granted, powerful-role-granted, default-rbac-deleted, certificate-approved,
    privileged-container, host-namespace, host-path, dangerous-capability, powerful-account-workload,
    first-sensitive-action, new-namespace]
  provider:
    user.username|cased:
      - eks:*
      - aksService
      - hcpService
      - system:addon-manager
      - system:gcp-controller-manager
      - system:gke-*
      - system:k3s-supervisor
      - system:k3s-controller
      - system:rke2-supervisor
      - system:rke2-controller
  own_namespace:
    namespace: [null, kube-system, kube-public, 'gke-*', 'gmp-*', 'aks-*', 'amazon-*', gatekeeper-system,
      calico-system, tigera-operator]
  # They approve the certificates of kubelets, and no others.
  other_certificate:
    objectRef.resource: certificatesigningrequests
    requestObject.spec.signerName: kubernetes.io/kube-apiserver-client
  condition: not (provider and own_namespace and not other_certificate)
