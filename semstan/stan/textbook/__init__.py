"""The marginal likelihoods of the plain program, written as textbooks state them."""
