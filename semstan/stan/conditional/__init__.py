"""The parts of the conditional program, in which latent variables are parameters."""
