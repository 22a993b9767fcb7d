"""The parts of the plain marginal likelihoods: implied moments, and densities, as textbooks state them."""
