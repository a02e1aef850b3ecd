# Who did what, to which object, and how it ended: every request, and never a body.
apiVersion: audit.k8s.io/v1
kind: Policy
# The later stages repeat all that this one says.
omitStages: [RequestReceived]
rules:
  - level: Metadata
