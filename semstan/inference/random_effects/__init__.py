"""Standardizing the random effects that a program samples, so that the whole posterior is nearly normal."""
