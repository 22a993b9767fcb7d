"""The parts of likelihoods that integrate out each row's or cluster's latent variables, for all units at once."""
