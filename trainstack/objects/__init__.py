"""Kubernetes objects as plain data, built by pure functions. Those of one kind of thing are built by that kind."""
