title: Mass deletion
id: 9ace238c-d45a-4b55-bf2f-a988651abfd1
name: mass-deletion
description: >
  Many deletions in a row are sabotage, the clearing of tracks, or a script in the wrong cluster.
author: audit-proc
tags: [attack.impact, attack.t1485]
level: medium
alert-baseline: {routine-by: [namespace]}
alert-message: >
  {user.username} deleted {count} objects within 5 minutes, the last of them {object}
correlation:
  type: value_count
  rules: [object-deleted]
  # A routine clean-up must not hide the same account at another address.
  group-by: [k8s.source]
  timespan: 5m
  condition: {field: object, gte: 10}
---
title: Object deleted
id: 7cd4d673-673a-4112-be46-5236c6fb63a6
name: object-deleted
author: audit-proc
logsource: {product: kubernetes, service: audit}
detection:
  request:
    verb: delete
    responseStatus.code: [200, 202]
    objectRef.resource: [pods, deployments, daemonsets, statefulsets, replicasets, cronjobs, jobs, services,
      ingresses, networkpolicies, configmaps, secrets, persistentvolumeclaims, persistentvolumes, volumesnapshots,
      backups, namespaces, nodes, customresourcedefinitions, serviceaccounts, roles, rolebindings,
      clusterroles, clusterrolebindings]
  task:
    k8s.controllerTask: true
  # Helm drops its oldest revisions.
  helm:
    objectRef.resource: secrets
    objectRef.name|startswith: sh.helm.release.
  condition: request and not task and not helm
