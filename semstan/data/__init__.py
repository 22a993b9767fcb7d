"""From what the user passes as data to checked arrays."""
