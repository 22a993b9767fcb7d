"""The marginal likelihoods of the plain program, each written directly as the formula that it is."""
