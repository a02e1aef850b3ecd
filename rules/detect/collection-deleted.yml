title: Collection deleted
id: fa09b912-0f76-46cd-b7aa-373e00361a2b
name: collection-deleted
description: >
  One such request deletes every object of its kind in a namespace, or in the cluster.
author: audit-proc
tags: [attack.impact, attack.t1485]
level: medium
alert-baseline: {routine-by: [namespace, resource]}
alert-message: >
  {k8s.caller} [deleted|tried to delete] {k8s.resource}< of the namespace {namespace}> in one request
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: deletecollection
    objectRef.resource: [pods, deployments, daemonsets, statefulsets, replicasets, cronjobs, jobs, services,
      ingresses, networkpolicies, configmaps, persistentvolumeclaims, persistentvolumes, volumesnapshots,
      backups, namespaces, nodes, customresourcedefinitions, serviceaccounts, roles, rolebindings,
      clusterroles, clusterrolebindings]
  task:
    k8s.controllerTask: true
  condition: request and not task
