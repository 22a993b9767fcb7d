"""Direct, indirect and total effects, found from the paths."""
