title: Program listed its own rights
id: 9d91b412-5510-4882-a4b0-10e2a92cffc5
name: own-rights-listed
description: >
  A program knows what it may do. Whoever has just taken its token does not, and asks first.
author: audit-proc
tags: [attack.discovery, attack.t1069]
level: medium
alert-baseline: {routine-by: []}
alert-message: >
  {k8s.caller} [asked|tried to ask] for a list of its own rights
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: create
    objectRef.resource: selfsubjectrulesreviews
  stranger_or_program:
    - k8s.callerKind: [workload, controller]
    - user.username: system:anonymous
  condition: request and stranger_or_program
