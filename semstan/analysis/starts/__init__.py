"""Typical sizes of the variables, and starting values from the sample moments."""
