"""Mixtures: a likelihood for each latent class, and the log of their sum for each unit."""
