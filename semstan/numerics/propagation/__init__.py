"""Expectation propagation: for each row, a normal pseudo-observation stands in for some non-normal outcomes."""
