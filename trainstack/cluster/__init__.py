"""The Kubernetes API: the client, the labels stored in clusters, operators and their CRDs, the live comparison."""
