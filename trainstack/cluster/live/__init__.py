"""`trainstack check --live`: read-only checks of a stack's assumptions against its cluster."""
