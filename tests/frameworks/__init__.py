"""Real training frameworks on the real kubelet. `make test-frameworks` runs them."""
