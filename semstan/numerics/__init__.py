"""What a model implies at given parameter values, in NumPy."""
