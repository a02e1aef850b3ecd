title: Request from a new network
id: be0129c9-0fd8-49da-ac91-c4cab85a8e5c
name: new-network
description: >
  A stolen credential is mostly used from where its owner has never been.
author: audit-proc
tags: [attack.initial-access, attack.t1078]
level: medium
alert-baseline: {only-if: new-network}
alert-message: >
  {k8s.caller} [is|tried] calling from a new network, {ip}: {verb} {k8s.resource}< {k8s.name}>
logsource: {product: kubernetes, service: audit}
detection:
  sensitive:
    k8s.action|exists: true
  person:
    k8s.callerKind: person
  # A cluster grows into new private ranges, but its programs do not leave it.
  private:
    ip|cidr: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, 127.0.0.0/8, 240.0.0.0/4, 'fc00::/7', '::1/128']
  condition: sensitive or not (person or private)
