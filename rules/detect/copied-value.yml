title: JSON patch that copies a value
id: efad3bf9-4410-40b5-a1d4-ecd80060d12c
name: copied-value
description: >
  The operations copy and move take their value from the stored object, so the request does not show
  what is written. They can switch on privileged or hostPID where no other rule sees it.
author: audit-proc
tags: [attack.defense-evasion, attack.t1027]
level: medium
alert-baseline: {routine-by: [namespace, name]}
alert-message: >
  {k8s.caller} [copied|tried to copy] a value to {requestObject.path} in the {k8s.kind} {k8s.name}
logsource: {product: kubernetes, service: audit}
detection:
  patch:
    stage|neq: RequestReceived
    verb: patch
    objectRef.resource|neq: [configmaps, events, leases, secrets]
    requestObject.op: [copy, move]
  sensitive:
    requestObject.path|contains: [/spec, /template, /rules, /subjects, /aggregationRule, /labels]
  condition: patch and sensitive
