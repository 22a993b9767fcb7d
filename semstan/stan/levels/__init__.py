"""The likelihood of three or more levels, nested or crossed, as a multivariate linear mixed model."""
