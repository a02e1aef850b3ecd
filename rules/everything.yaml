# Every request, at every stage, with both bodies. For a test cluster, or to record the input
# of `audit-proc policy replay`.
#
# The log will hold Secret values and live tokens, and it grows fast.
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - level: RequestResponse
