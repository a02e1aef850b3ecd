title: Token for more than a day
id: 8d40d154-eb59-4578-8559-2d6f973795d6
name: long-lived-token
description: >
  A token cannot be revoked by itself. One that lasts is a way back in until its service account is
  deleted.
author: audit-proc
tags: [attack.credential-access, attack.persistence, attack.t1528]
level: high
alert-baseline: {routine-by: [namespace, name]}
alert-message: >
  {k8s.caller} [minted|tried to mint] a token for {k8s.name} that lasts {k8s.lifetime}
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: create
    objectRef.resource: serviceaccounts
    objectRef.subresource: token
    requestObject.spec.expirationSeconds|gt: 86400
  condition: request
