title: a
name: a
alert-message: '{k8s.caller} [did|tried] <to {k8s.name}> \<'
detection:
  s1: {verb|contains|all: [e, '?*'], userAgent|re|i: '^kube.+', sourceIPs|cidr: 127.0.0.0/8}
  s2: [{requestURI|windash|base64offset|contains: ' -x'}, {stageTimestamp|hour|gte: 1}, word]
  _n: {objectRef.name|fieldref: user.username, requestObject.spec|exists: true, x|wide|neq: y}
  condition: 1 of s* and not (_n or all of them)
---
title: b
name: b
correlation:
  {type: value_percentile, rules: [a], group-by: [verb], timespan: 5m, generate: true,
   condition: {field: responseStatus.code, percentile: 50, gte: 1}}
---
title: c
correlation:
  {type: temporal_ordered, rules: [b, a], group-by: [w], timespan: 1s, aliases: {w: {a: verb, b: verb}}}
---
title: f
filter: {rules: [c], s: {user.username: null}, condition: not s}
