"""`trainstack check --live`: what a stack takes for granted, compared with its cluster. Nothing here writes to it."""
