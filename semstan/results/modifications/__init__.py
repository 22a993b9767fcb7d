"""Modification indices: a score test for each restriction of a model, from its fit alone."""
