"""What follows from a model and its data before any sampling: identification, starts, priors and signs."""
