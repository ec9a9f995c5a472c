"""How trainstack words what it says: problems, counts and tables."""
