title: Token for a powerful account
id: c763e285-685f-49eb-b863-35c3cfbb119b
name: powerful-token-minted
description: >
  The token gives its holder the rights of a controller or an operator, under that name.
author: audit-proc
tags: [attack.credential-access, attack.privilege-escalation, attack.t1528]
level: medium
alert-levels: {of_controller: high}
alert-baseline:
  only-if: powerful-identity
  routine-by: [namespace, name]
alert-message: >
  {k8s.caller} [minted|tried to mint] a token for the powerful account {k8s.name}
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: create
    objectRef.resource: serviceaccounts
    objectRef.subresource: token
  # Kubelets mint for their pods, and kube-controller-manager for its controllers.
  task:
    k8s.controllerTask: true
  of_controller:
    k8s.privileged|exists: true
  condition: request and not task
