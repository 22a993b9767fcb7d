"""A model as LaTeX, in the symbols of its printed program."""
