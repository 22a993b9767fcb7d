"""From the posterior of a weighted likelihood to one whose intervals cover under the sampling design."""
