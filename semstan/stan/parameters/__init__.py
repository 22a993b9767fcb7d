"""The parameters' side of every program: what is sampled, the steps from that to the model's values, and the priors."""
