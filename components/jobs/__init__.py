"""The components of runs."""
