"""What the checks need of a survey design: the noise in the sample's moments, and the errors of totals."""
