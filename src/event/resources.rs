//! The built-in resources of Kubernetes, under every name that kubectl takes for them.
