"""A project's own files: what `init` writes, and git."""
