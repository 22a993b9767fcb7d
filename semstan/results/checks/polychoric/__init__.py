"""Limited information: thresholds, polychoric and polyserial correlations, and what a model implies for them."""
