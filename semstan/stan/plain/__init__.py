"""The parameters, priors and generated quantities of the plain program, which is written to be read."""
