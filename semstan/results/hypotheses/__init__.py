"""Bayes factors and marginal likelihoods, from a fit's draws and the densities in NumPy."""
