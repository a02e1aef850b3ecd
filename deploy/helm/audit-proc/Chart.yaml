apiVersion: v2
name: audit-proc
description: Archives Kubernetes audit events as Parquet, from a webhook, live logs or old ones
type: application
version: 0.1.0
appVersion: 0.1.0
# A Job's backoffLimitPerIndex and a container's preStop sleep are on by default from here.
kubeVersion: ">=1.30.0-0"
