title: Own rights probed
id: 468b296e-e568-45ae-aa2d-f9936b1de1fc
name: own-rights-probed
description: >
  To ask what one may do leaves no refusal in the log, and so is the quiet way to find out.
author: audit-proc
tags: [attack.discovery, attack.t1069]
level: medium
alert-baseline: {routine-by: []}
alert-message: >
  {user.username} asked {count} times within 5 minutes what it may do
correlation:
  type: event_count
  rules: [own-right-reviewed]
  group-by: [k8s.source]
  timespan: 5m
  condition: {gte: 5}
---
title: Own right reviewed
id: 45ac9f66-ffb9-49ba-848b-11bfcd01b6e7
name: own-right-reviewed
author: audit-proc
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: create
    objectRef.resource: [selfsubjectaccessreviews, selfsubjectrulesreviews]
  condition: request
