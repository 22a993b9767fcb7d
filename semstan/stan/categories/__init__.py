"""Sums over the missing values of categorical covariates."""
