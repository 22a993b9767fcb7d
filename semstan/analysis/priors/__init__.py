"""Default priors, and the list and density of all priors."""
